// Brings in much of the standard library, inlined and not.
use std::collections::{BTreeMap, HashMap};

fn main() {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for word in std::env::args().flat_map(|a| a.split(' ').map(str::to_lowercase).collect::<Vec<_>>()) {
        *counts.entry(word).or_default() += 1;
    }
    let sorted: BTreeMap<_, _> = counts.into_iter().collect();
    println!("{:#?}", sorted);
}
