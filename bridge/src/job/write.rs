//! From OpenVM's proving key and context to a job folder.
use std::{fs, path::Path};

use eyre::{ensure, OptionExt, Result, WrapErr};
use openvm_cpu_backend::CpuBackend;
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey,
    prover::{AirProvingContext, ProvingContext},
};
use rayon::prelude::*;
use serde_json::{json, Value};

use super::{array_path, npy};
use crate::config::Config;

type AirTrace<C> = (usize, AirProvingContext<CpuBackend<C>>);

/// Makes the folder, with all that depends on the key alone.
pub fn write_key<C: Config>(dir: &Path, pk: &MultiStarkProvingKey<C>) -> Result<()> {
    all_at_once(dir, |draft| add_key(draft, pk))
}

/// Makes the folder, with the key, the traces, and a summary of them in `shape.json`.
pub fn write_job<C: Config>(
    dir: &Path,
    pk: &MultiStarkProvingKey<C>,
    ctx: &ProvingContext<CpuBackend<C>>,
) -> Result<()> {
    all_at_once(dir, |draft| add_key(draft, pk).and_then(|()| add_traces(draft, pk, ctx)))
}

/// Half a job would look like one with fewer traces, so the folder gets its name only when it is complete.
fn all_at_once(dir: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    // A trace left over from another job would count as present.
    ensure!(!dir.exists(), "{} already exists", dir.display());
    let name = dir.file_name().ok_or_eyre("the folder has no name")?;
    let draft = dir.with_file_name(format!(".swirlforge-draft-{}", name.to_string_lossy()));
    // A process that was killed leaves its draft.
    let _ = fs::remove_dir_all(&draft);
    let attempt = || -> Result<()> {
        fs::create_dir_all(&draft)?;
        fill(&draft)?;
        Ok(fs::rename(&draft, dir)?)
    };
    attempt().inspect_err(|_| drop(fs::remove_dir_all(&draft))).wrap_err(format!("cannot write {}", dir.display()))
}

fn add_key<C: Config>(dir: &Path, pk: &MultiStarkProvingKey<C>) -> Result<()> {
    fs::write(dir.join("key.vk"), postcard::to_allocvec(&pk.get_vk())?)?;
    let names: Vec<_> = pk.per_air.iter().map(|air| &air.air_name).collect();
    fs::write(dir.join("names.json"), serde_json::to_vec(&names)?)?;
    for (air, key) in pk.per_air.iter().enumerate() {
        if let Some(data) = &key.preprocessed_data {
            npy::write_matrix(&array_path(dir, air, "preprocessed"), &data.mat_view(0).to_row_major_matrix())?;
        }
    }
    Ok(())
}

fn add_traces<C: Config>(dir: &Path, pk: &MultiStarkProvingKey<C>, ctx: &ProvingContext<CpuBackend<C>>) -> Result<()> {
    let present: Vec<_> = ctx.per_trace.iter().filter(|(_, trace)| !trace.common_main.values.is_empty()).collect();
    present.par_iter().try_for_each(|(air, trace)| {
        npy::write_matrix(&array_path(dir, *air, "common"), &trace.common_main)?;
        for (j, cached) in trace.cached_mains.iter().enumerate() {
            npy::write_matrix(&array_path(dir, *air, &format!("cached{j}")), &cached.trace)?;
        }
        npy::write_vector(&array_path(dir, *air, "public"), &trace.public_values)
    })?;
    let shape: Vec<_> = present.iter().map(|trace| summary(pk, trace)).collect();
    Ok(fs::write(dir.join("shape.json"), serde_json::to_vec_pretty(&shape)?)?)
}

fn summary<C: Config>(pk: &MultiStarkProvingKey<C>, (air, trace): &AirTrace<C>) -> Value {
    let (key, common) = (&pk.per_air[*air], &trace.common_main);
    json!({
        "air": air,
        "name": key.air_name,
        "height": common.values.len() / common.width,
        "width": common.width,
        "constraints": key.vk.symbolic_constraints.constraints.constraint_idx.len(),
        "interactions": key.vk.num_interactions(),
    })
}
