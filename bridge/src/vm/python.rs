//! The stages as Python objects. `swirlforge/vm/stages.py` describes them. None of them holds the GIL while it works.
use std::sync::{mpsc::Receiver, mpsc::RecvTimeoutError, Arc, Mutex};
use std::time::Duration;

use eyre::{ensure, eyre, OptionExt, Result};
use openvm_circuit::arch::ContinuationVmProof;
use openvm_continuations::CommitBytes;
use openvm_sdk::{types::VerificationBaselineJson, StdIn};
use openvm_verify_stark_host::{vk::VerificationBaseline, VmStarkProof};
use p3_field::{PrimeCharacteristicRing, PrimeField32};
use pyo3::{import_exception, prelude::*, pybacked::PyBackedBytes};

use super::{
    aggregation::Layer, catching, execution::Start, files, read_config, read_program, segment::Records,
    state::StartingState, Guest, Traces,
};
use crate::{
    engine::{
        handover::{describe_traces, key_name, KeyFile, Trace},
        python::attach,
    },
    verifier::decode_proof,
    F, SC,
};

import_exception!(swirlforge.vm.errors, GuestError);
import_exception!(swirlforge.errors, ProofRejectedError);

/// How soon a wait notices Ctrl-C.
const SIGNAL_PERIOD: Duration = Duration::from_millis(200);

fn one_line(error: eyre::Report) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(|cause| cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")) {
        // Many of OpenVM's errors quote their source.
        if !causes.last().is_some_and(|last| last.contains(&cause)) {
            causes.push(cause);
        }
    }
    causes.join(": ")
}

fn stage<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| catching(work)).map_err(|error| GuestError::new_err(one_line(error)))
}

/// Proves any number of one guest's runs.
#[pyclass(frozen, name = "Stages")]
#[derive(Clone)]
pub struct Prover(Arc<Guest>);

impl Prover {
    pub fn new(guest: Guest) -> Self {
        Self(Arc::new(guest))
    }

    /// In place of `StarkProver::prove`.
    pub fn prove(&self, inputs: StdIn) -> Result<VmStarkProof> {
        files::read_stark_file(&self.run(inputs, true)?)
    }

    /// In place of `AppProver::prove`.
    pub fn prove_app(&self, inputs: StdIn) -> Result<ContinuationVmProof<SC>> {
        files::read_app_file(&self.run(inputs, false)?)
    }

    pub fn baseline(&self) -> VerificationBaseline {
        self.0.baseline()
    }

    fn run(&self, inputs: StdIn, aggregate: bool) -> Result<Vec<u8>> {
        ensure!(inputs.deferrals.is_empty(), "deferrals are not supported");
        let words = |input: &Vec<F>| input.iter().flat_map(|word| word.as_canonical_u32().to_le_bytes()).collect();
        let inputs: Vec<Vec<u8>> = inputs.buffer.iter().map(words).collect();
        Ok(attach(|py| {
            let module = py.import("swirlforge.vm.embedded")?;
            module.call_method1("prove", (self.clone(), inputs, aggregate))?.extract()
        })?)
    }
}

#[pymethods]
impl Prover {
    #[new]
    fn load(py: Python<'_>, program: &[u8], config: &str, segment_max_memory: Option<usize>) -> PyResult<Self> {
        stage(py, || {
            let mut config = read_config(config)?;
            if let Some(bytes) = segment_max_memory {
                config.app_vm_config.system.config.segmentation_max_memory = bytes;
            }
            let exe = read_program(program, &config.app_vm_config)?;
            Ok(Self::new(Guest::new(config, exe)?))
        })
    }

    #[classattr]
    fn traces_on_gpu() -> bool {
        cfg!(feature = "cuda")
    }

    #[getter]
    fn fan_in(&self) -> (usize, usize) {
        (self.0.tree.num_children_leaf, self.0.tree.num_children_internal)
    }

    fn key_name(&self, py: Python<'_>, layer: &str) -> PyResult<String> {
        stage(py, || Ok(key_name::<SC>(&self.0.key(Layer::named(layer)?).vk_pre_hash)))
    }

    fn key(&self, py: Python<'_>, layer: &str) -> PyResult<KeyFile> {
        stage(py, || {
            let pk = self.0.key(Layer::named(layer)?);
            Ok(KeyFile::new(&pk.get_vk(), pk.per_air.iter().map(|air| &air.air_name)))
        })
    }

    fn execute(&self, py: Python<'_>, inputs: Vec<PyBackedBytes>) -> Execution {
        let words = |input: &PyBackedBytes| {
            input.as_chunks().0.iter().map(|&word| F::from_u32(u32::from_le_bytes(word))).collect()
        };
        Execution(Mutex::new(py.detach(|| self.0.execute(inputs.iter().map(words).collect()))))
    }

    fn record(&self, py: Python<'_>, state: &[u8]) -> PyResult<Recording> {
        stage(py, || Ok(Recording(Mutex::new(Some(self.0.record(&StartingState::decode(state)?)?)))))
    }

    fn trace_segment(&self, py: Python<'_>, state: &[u8], recording: &Recording) -> PyResult<LentTraces> {
        stage(py, || {
            let records = recording.0.lock().unwrap().take().ok_or_eyre("a recording can be traced once")?;
            let (traces, public_values) = self.0.trace_segment(&StartingState::decode(state)?, records)?;
            Ok(LentTraces { traces: Mutex::new(Some(traces)), public_values })
        })
    }

    fn trace_node(&self, py: Python<'_>, layer: &str, children: Vec<PyBackedBytes>) -> PyResult<LentTraces> {
        stage(py, || {
            let children = children.iter().map(|child| decode_proof(child)).collect::<Result<Vec<_>>>()?;
            let traces = self.0.trace_node(Layer::named(layer)?, &children)?;
            Ok(LentTraces { traces: Mutex::new(Some(traces)), public_values: Vec::new() })
        })
    }

    fn app_file(&self, py: Python<'_>, segments: Vec<PyBackedBytes>, public_values: &[u8]) -> PyResult<Vec<u8>> {
        stage(py, || files::app_file(&segments.iter().map(|proof| &proof[..]).collect::<Vec<_>>(), public_values))
    }

    fn stark_file(&self, py: Python<'_>, proof: &[u8], public_values: &[u8]) -> PyResult<Vec<u8>> {
        stage(py, || files::stark_file(proof, public_values))
    }

    fn baseline_file(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        stage(py, || Ok(serde_json::to_vec_pretty(&VerificationBaselineJson::from(self.0.baseline()))?))
    }

    fn exe_commit(&self, py: Python<'_>) -> PyResult<String> {
        stage(py, || Ok(CommitBytes::from(self.0.exe_commit()).to_string()))
    }

    fn vm_commit(&self, py: Python<'_>) -> PyResult<String> {
        stage(py, || Ok(CommitBytes::from(self.0.aggregator().vm_or_hook_commit()).to_string()))
    }

    fn verify(&self, py: Python<'_>, file: &[u8], aggregated: bool) -> PyResult<Vec<u32>> {
        let judge = || match aggregated {
            true => self.0.verify_stark(files::read_stark_file(file)?),
            false => self.0.verify_app(files::read_app_file(file)?),
        };
        // A panic's text speaks of OpenVM's code, and not of the proof.
        let verdict = py.detach(|| catching(|| Ok(judge())));
        let verdict = verdict.unwrap_or_else(|_| Err(eyre!("it is so malformed that OpenVM's verifier gives up")));
        let values = verdict.map_err(|error| ProofRejectedError::new_err(one_line(error)))?;
        Ok(values.iter().map(F::as_canonical_u32).collect())
    }
}

#[pyclass(frozen)]
struct Execution(Mutex<Receiver<Result<Start>>>);

#[pymethods]
impl Execution {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<(Vec<u8>, u64, f64)>> {
        loop {
            match py.detach(|| self.0.lock().unwrap().recv_timeout(SIGNAL_PERIOD)) {
                Ok(Ok(start)) => return Ok(Some((start.state, start.instructions, start.seconds))),
                Ok(Err(error)) => return Err(GuestError::new_err(one_line(error))),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            }
        }
    }
}

#[pyclass(frozen)]
struct Recording(Mutex<Option<Records>>);

#[pyclass(frozen)]
struct LentTraces {
    traces: Mutex<Option<Traces>>,
    #[pyo3(get)]
    public_values: Vec<u8>,
}

#[pymethods]
impl LentTraces {
    /// The VM's and the recursion's AIRs have no preprocessed parts.
    fn describe(&self) -> Vec<Trace> {
        self.traces.lock().unwrap().as_ref().map(|traces| describe_traces(traces, |_| None)).unwrap_or_default()
    }

    fn close(&self, py: Python<'_>) {
        let traces = self.traces.lock().unwrap().take();
        py.detach(|| drop(traces));
    }
}
