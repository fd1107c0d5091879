//! A job is a folder: `key.vk`, `names.json`, and one `.npy` file for each matrix.
mod npy;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub use read::{Job, Trace};
pub use write::{write_job, write_key};

fn array_path(dir: &Path, air: usize, part: &str) -> PathBuf {
    dir.join(format!("{air}.{part}.npy"))
}
