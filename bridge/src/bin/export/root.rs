//! The root circuit, which verifies a run's one aggregated proof and is proved in the BN254 configuration.
use std::{path::Path, sync::Arc};

use bridge::{
    job,
    verifier::{decode_proof, read_file, verify},
    SC,
};
use eyre::{ensure, OptionExt, Result, WrapErr};
use openvm_circuit::system::memory::merkle::public_values::UserPublicValuesProof;
use openvm_continuations::prover::{InnerCpuProver, RootCpuProver};
use openvm_sdk_config::{SdkVmConfig, SdkVmCpuBuilder};
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2::BabyBearBn254Poseidon2CpuEngine as RootEngine,
    baby_bear_poseidon2::BabyBearPoseidon2CpuEngine as Engine, internal_params_with_100_bits_security,
    leaf_params_with_100_bits_security, root_params_with_100_bits_security, MAX_APP_LOG_STACKED_HEIGHT,
};
use serde_json::Value;

use crate::app::{app_engine, Vm};

/// From a `.stark.proof` file, of a machine with the default memory and no deferrals.
pub fn export(out: &Path, path: &Path) -> Result<()> {
    let file: Value = serde_json::from_slice(&read_file(path)?).wrap_err("the STARK proof is malformed")?;
    let field = |name| -> Result<_> { Ok(hex::decode(file[name].as_str().ok_or_eyre("it is no STARK proof")?)?) };
    let proof = decode_proof(&field("proof")?)?;
    let public = UserPublicValuesProof::decode::<SC, _>(&mut &field("user_pvs_proof")?[..])?;

    // The recursive circuit's key is the same above every machine, so the plainest one serves.
    let config = SdkVmConfig::riscv32();
    let memory = config.system.config.memory_config.memory_dimensions();
    let (_, app) = Vm::new_with_keygen(app_engine(MAX_APP_LOG_STACKED_HEIGHT)?, SdkVmCpuBuilder, config)?;
    let leaf =
        InnerCpuProver::<4>::new::<Engine>(Arc::new(app.get_vk()), leaf_params_with_100_bits_security(), false, None);
    let internal = |child, is_recursive| {
        InnerCpuProver::<3>::new::<Engine>(child, internal_params_with_100_bits_security(), is_recursive, None)
    };
    let recursive = internal(internal(leaf.get_vk(), false).get_vk(), true);
    // Trace generation trusts its input.
    verify(&recursive.get_vk(), &proof).wrap_err("the STARK proof is rejected")?;
    ensure!(!public.public_values.is_empty(), "the STARK proof has no public values");

    let commitment = recursive.get_vk_commit(true).cached_commit.into();
    let (params, count) = (root_params_with_100_bits_security(), public.public_values.len());
    let root = RootCpuProver::new::<RootEngine>(recursive.get_vk(), commitment, params, memory, count, None, None);
    let traces = root.generate_proving_ctx_no_def(proof, &public, &()).ok_or_eyre("the root's traces do not fit")?;
    job::write_job(out, &root.get_pk(), &traces)
}
