//! The segments of a guest program's run.
use std::path::{Path, PathBuf};

use bridge::{job, verifier::read_file, F};
use eyre::{ensure, Result, WrapErr};
use openvm_circuit::arch::{instructions::exe::VmExe, VirtualMachine};
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder, TranspilerConfig};
use openvm_stark_backend::StarkEngine;
use openvm_stark_sdk::config::{
    app_params_with_100_bits_security, baby_bear_poseidon2::BabyBearPoseidon2CpuEngine as Engine,
    MAX_APP_LOG_STACKED_HEIGHT,
};
use openvm_transpiler::{elf::Elf, openvm_platform::memory::MEM_SIZE, FromElf};
use p3_field::PrimeCharacteristicRing;

use crate::metering::{self, MIN_LOG_ROWS};

pub type Vm = VirtualMachine<Engine, SdkVmCpuBuilder>;

pub struct Guest<'a> {
    pub elf: &'a Path,
    pub config: &'a Path,
    /// The bytes of the guest's one input.
    pub input: Option<PathBuf>,
}

pub struct Cut {
    /// How many segments to write, from the first on.
    pub segments: usize,
    pub log_height: usize,
    /// Divides a segment's limits on rows and memory by 2^shrink. The key stays the same.
    pub shrink: usize,
}

pub fn app_engine(log_height: usize) -> Result<Engine> {
    ensure!(
        (MIN_LOG_ROWS..=MAX_APP_LOG_STACKED_HEIGHT).contains(&log_height),
        "--log-height must be from {MIN_LOG_ROWS} to {MAX_APP_LOG_STACKED_HEIGHT}"
    );
    Ok(StarkEngine::new(app_params_with_100_bits_security(log_height)))
}

/// Writes the key to `out`, and segment i as a job to `out/i`.
pub fn export(out: &Path, guest: &Guest, cut: &Cut) -> Result<()> {
    let engine = app_engine(cut.log_height)?;
    let most = cut.log_height - MIN_LOG_ROWS;
    ensure!(cut.shrink <= most, "--shrink must be at most {most}");
    let config = SdkVmConfig::from_toml(&String::from_utf8(read_file(guest.config)?)?)
        .wrap_err_with(|| format!("{} is no VM configuration", guest.config.display()))?;
    let elf = Elf::decode(&read_file(guest.elf)?, MEM_SIZE as u32)
        .wrap_err_with(|| format!("{} is no guest program", guest.elf.display()))?;
    let exe = VmExe::from_elf(elf, config.transpiler())?;
    let input = guest.input.as_deref().map(read_file).transpose()?;
    let inputs: Vec<Vec<F>> = input.into_iter().map(|bytes| bytes.into_iter().map(F::from_u8).collect()).collect();

    let (mut vm, pk) = Vm::new_with_keygen(engine, SdkVmCpuBuilder, config)?;
    job::write_key(out, &pk)?;
    let meter = metering::as_on_gpu(&vm, &exe, cut.shrink);
    let (segments, _) = vm.metered_interpreter(&exe)?.execute_metered(inputs.clone(), meter)?;
    let lengths: Vec<_> = segments.iter().map(|segment| segment.num_insns).collect();
    println!("{}", serde_json::json!({ "instructions": lengths }));
    if cut.segments == 0 {
        return Ok(());
    }

    let program = vm.commit_program_on_device(&exe.program);
    vm.load_program(program);
    let mut interpreter = vm.preflight_interpreter(&exe)?;
    let mut state = vm.create_initial_state(&exe, inputs);
    for (i, segment) in segments.iter().take(cut.segments).enumerate() {
        vm.transport_init_memory_to_device(&state.memory);
        let run = vm.execute_preflight(&mut interpreter, state, Some(segment.num_insns), &segment.trace_heights)?;
        state = run.to_state;
        let ctx = vm.generate_proving_ctx(run.system_records, run.record_arenas)?;
        job::write_job(&out.join(i.to_string()), &pk, &ctx)?;
    }
    Ok(())
}
