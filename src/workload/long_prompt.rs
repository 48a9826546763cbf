//! A long prompt that no prefix cache has seen.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

/// With a space before it, each is one token in the common tokenizers.
const WORDS: &str = "the old road runs past a small farm and then down to river where people often stop for water \
                     before they go on into town with their children in early morning light";

/// About so many tokens. Texts of different nonces differ from their first tokens on.
pub fn long_text(tokens: u32, nonce: u64) -> String {
    let (words, mut random): (Vec<&str>, _) = (WORDS.split(' ').collect(), SmallRng::seed_from_u64(nonce));
    let filler = (0..tokens).filter_map(|_| words.choose(&mut random));
    filler.fold(format!("{:08x}", nonce as u32), |text, word| text + " " + word)
}
