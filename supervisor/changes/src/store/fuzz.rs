//! Fuzzes the checkpoints' store. The input is damage to a pack and its index, three bytes for each step.

use std::path::Path;
use std::{fs, io};

use pinfold_fuzz::{Target, in_scratch};

use super::Store;

pub const STORE: Target = Target { name: "store", seeds, check };

const FILES: [&str; 2] = ["pack-index.v1", "pack-0.v1"];
const CONTENTS: [&[u8]; 3] = [b"first", b"the second content", b"third"];

fn seeds() -> Vec<Vec<u8>> {
    (0..16).map(|n| vec![n, n * 10, n, n / 2, 40 + n, 1]).chain([Vec::new()]).collect()
}

fn check(input: &[u8]) {
    in_scratch(|scratch| play(input, scratch).expect("a usable store"));
}

fn play(input: &[u8], directory: &Path) -> io::Result<()> {
    let store = Store::with_pack(directory.into())?;
    let blobs =
        CONTENTS.iter().map(|content| store.add_bytes(content)).collect::<io::Result<Vec<_>>>()?;
    store.flush()?;
    drop(store);
    for &[action, place, value] in input.as_chunks().0 {
        let path = directory.join(FILES[usize::from(action % 2)]);
        let mut bytes = fs::read(&path)?;
        let place = usize::from(place) % (bytes.len() + 1);
        match action / 2 % 4 {
            0 => bytes.truncate(place),
            1 => bytes.insert(place, value),
            _ => drop(bytes.splice(place..bytes.len().min(place + 1), [value])),
        }
        fs::write(path, bytes)?;
    }

    // Content may be lost, but an undo must never write other bytes in its place.
    let store = Store::with_pack(directory.into())?;
    let later = store.add_bytes(b"added after the damage")?;
    store.flush()?;
    drop(store);
    let store = Store::with_pack(directory.into())?;
    for (blob, content) in blobs.into_iter().zip(CONTENTS) {
        match store.read(blob) {
            Ok(read) => assert_eq!(read, content),
            Err(error) => assert!(input.len() >= 3, "{error}"),
        }
    }
    assert_eq!(store.read(later)?, b"added after the damage");
    Ok(())
}

#[test]
fn a_damaged_store_gives_no_wrong_content_and_takes_new() {
    STORE.try_mutants(200);
}
