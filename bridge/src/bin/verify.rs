//! Exit status: 0 accepted, 1 rejected, 2 bad usage or an unusable file.
use std::{
    io::{self, BufRead, Read, Write},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    process::ExitCode,
};

use bridge::{
    config::{Bn254, Config},
    verifier::{decode_proof, is_bn254, read_file, read_key, verify, Key},
    SC,
};
use eyre::{bail, ensure, eyre, Result};

/// The outer error is an unusable file, and the inner one a rejection.
fn verdict() -> Result<Result<()>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [key, proof] = &paths[..] else { bail!("usage: openvm-verify KEY (PROOF | --batch)") };
    if is_bn254(key) {
        run::<Bn254>(key, proof)
    } else {
        run::<SC>(key, proof)
    }
}

fn run<C: Config>(key: &Path, proof: &Path) -> Result<Result<()>> {
    let key = read_key::<C>(key)?;
    if proof == Path::new("--batch") {
        return judge_batch(&key).map(Ok);
    }
    let outcome = judge(&key, &read_file(proof)?);
    Ok(outcome.inspect(|()| println!("accepted")))
}

/// A proof that trips one of the verifier's assertions is rejected like any other.
fn judge<C: Config>(key: &Key<C>, proof: &[u8]) -> Result<()> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| verify(key, &decode_proof(proof)?)));
    outcome.unwrap_or_else(|_| Err(eyre!("the verifier panicked")))
}

/// Each proof on standard input comes after its length, and gets one line with its verdict.
fn judge_batch<C: Config>(key: &Key<C>) -> Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    while !input.fill_buf()?.is_empty() {
        let (mut length, mut proof) = ([0; 8], Vec::new());
        input.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(input.by_ref().take(length).read_to_end(&mut proof)? as u64 == length, "the input ends within a proof");
        match judge(key, &proof) {
            Ok(()) => writeln!(output, "accepted")?,
            Err(reason) => writeln!(output, "rejected: {}", format!("{reason:#}").replace('\n', " "))?,
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match verdict() {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(reason)) => {
            eprintln!("rejected: {reason:#}");
            ExitCode::FAILURE
        }
        Err(error) => bridge::exit_status(Err(error)),
    }
}
