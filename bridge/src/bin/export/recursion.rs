//! The circuits that verify other proofs. Without child proofs, only the key is written.
use std::{path::Path, sync::Arc};

use bridge::{
    job,
    verifier::{decode_proof, read_file, read_key, verify},
};
use eyre::{ensure, Result, WrapErr};
use openvm_continuations::{
    circuit::inner::ProofsType,
    prover::{ChildVkKind, InnerCpuProver},
};
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::{
    baby_bear_poseidon2::BabyBearPoseidon2CpuEngine as Engine, internal_params_with_100_bits_security,
    leaf_params_with_100_bits_security,
};

/// Verifies up to 4 consecutive app segments.
pub fn leaf(out: &Path, key: &Path, proofs: &[&Path]) -> Result<()> {
    export::<4>(leaf_params_with_100_bits_security(), ChildVkKind::App, out, key, proofs)
}

/// Verifies up to 3 consecutive leaves.
pub fn internal(out: &Path, key: &Path, proofs: &[&Path]) -> Result<()> {
    export::<3>(internal_params_with_100_bits_security(), ChildVkKind::Standard, out, key, proofs)
}

fn export<const N: usize>(
    params: SystemParams,
    kind: ChildVkKind,
    out: &Path,
    key: &Path,
    proofs: &[&Path],
) -> Result<()> {
    ensure!(proofs.len() <= N, "this circuit takes at most {N} child proofs");
    let key = Arc::new(read_key(key)?);
    // Trace generation trusts its input: a bad child would give a panic or a wrong trace.
    let read_child = |path: &Path| -> Result<_> {
        let proof = decode_proof(&read_file(path)?)?;
        verify(&key, &proof)?;
        Ok(proof)
    };
    let children = proofs.iter().map(|path| read_child(path).wrap_err_with(|| path.display().to_string()));
    let children = children.collect::<Result<Vec<_>>>()?;

    let prover = InnerCpuProver::<N>::new::<Engine>(key, params, false, None);
    let pk = prover.get_pk();
    if children.is_empty() {
        return job::write_key(out, &pk);
    }
    job::write_job(out, &pk, &prover.generate_proving_ctx(&children, kind, ProofsType::Vm, None, &()))
}
