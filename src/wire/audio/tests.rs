use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::model::AudioFormat::{Mp3, Pcm, Wav};

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../../tests/fixtures/audio/", $name)).as_slice()
    };
}

/// A second of ffmpeg's `sine`, the length of what precedes its audio, and whether it can be decoded.
/// All but `sized.mp3` were written to a pipe, so their headers give no length.
const COMPRESSED: [(&[u8], usize, bool); 5] = [
    (fixture!("tone.mp3"), 44, true),
    (fixture!("sized.mp3"), 220, true),
    (fixture!("tone.aac"), 7, true),
    (fixture!("tone.flac"), 100, true),
    (fixture!("tone.opus"), 137, false),
];

fn wave(count: usize) -> impl Iterator<Item = f64> {
    (0..count).map(|i| 0.3 * (i as f64 / 9.0).sin())
}

fn tone(count: usize) -> Vec<u8> {
    wave(count).flat_map(|value| ((value * 32767.0) as i16).to_le_bytes()).collect()
}

fn header(tag: u16, bits: u16, channels: u16, size: u32, extra: &[u8]) -> Vec<u8> {
    let words = |words: &[u16]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let tail = if tag == 0xfffe { words(&[22, bits, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]) } else { Vec::new() };
    let format = [words(&[16 + tail.len() as u16, 0, tag, channels, 8000, 0, 0, 0, 0, bits]), tail].concat();
    [b"RIFF\0\0\0\0WAVEfmt ", &format[..], extra, b"data", &size.to_le_bytes()].concat()
}

fn wav(size: u32) -> Vec<u8> {
    header(1, 16, 1, size, b"")
}

fn hear(asked: AudioFormat, content_type: &str, reads: &[(u64, &[u8])]) -> Result<Heard, AudioError> {
    let mut meter = Meter::new(asked, Some(content_type), None);
    reads.iter().for_each(|(at, bytes)| meter.feed(bytes, Duration::from_millis(*at)));
    meter.finish()
}

fn whole(bytes: &[u8]) -> Result<Heard, AudioError> {
    hear(Wav, "text/html", &[(1, bytes)])
}

fn is_silent(heard: &Heard) -> Option<bool> {
    heard.sound.map(|sound| sound.speech.is_none())
}

#[track_caller]
fn near(got: Seconds, want: f64, within: f64) {
    assert!((got.0 - want).abs() <= within, "{got:?}, not {want}");
}

#[test]
fn a_wav_is_as_long_as_its_samples_whatever_surrounds_them() {
    let (second, list) = (tone(8000), b"LIST\x05\0\0\0INFOx\0".as_slice());
    for size in [16_000, 0, u32::MAX, 0x7fff_ffff, 0x7fff_f000, 4000, 16_044] {
        for (before, after) in [(&b""[..], &b""[..]), (list, list), (&list[..13], &list[..13])] {
            let file = [&header(1, 16, 1, size, before), &second, after].concat();
            near(whole(&file).unwrap().audio, 1.0, 1e-9);
            near(whole(&file.repeat(3)).unwrap().audio, 3.0, 1e-9);
        }
    }
}

#[test]
fn every_wav_encoding_tells_sound_from_silence() {
    type Encode = fn(f64) -> Vec<u8>;
    let encodings: [(u16, u16, Encode); 8] = [
        (1, 8, |v| vec![(128.0 + v * 127.0) as u8]),
        (1, 24, |v| ((v * 8e6) as i32).to_le_bytes()[..3].into()),
        (0xfffe, 24, |v| ((v * 8e6) as i32).to_le_bytes()[..3].into()),
        (1, 32, |v| ((v * 2e9) as i32).to_le_bytes().into()),
        (3, 32, |v| (v as f32).to_le_bytes().into()),
        (3, 64, |v| v.to_le_bytes().into()),
        (6, 8, |v| vec![(v.abs() * 400.0) as u8 ^ 0x55]),
        (7, 8, |v| vec![!((v.abs() * 400.0) as u8)]),
    ];
    for (tag, bits, encode) in encodings {
        for (level, silent) in [(1.0, false), (0.001, true)] {
            let samples: Vec<u8> = wave(4000).flat_map(|v| encode(v.abs() * level)).collect();
            let heard = whole(&[header(tag, bits, 2, 0, b""), samples].concat()).unwrap();
            near(heard.audio, 0.25, 1e-9);
            assert_eq!(is_silent(&heard), Some(silent), "format {tag}, {bits} bits");
        }
    }
}

#[test]
fn a_player_starts_at_the_first_sample_and_waits_when_it_runs_dry() {
    let quarter = tone(2000);
    let reads: [(u64, &[u8]); 6] =
        [(0, &wav(0)), (200, &quarter), (950, &quarter), (1000, &quarter), (1550, &quarter), (3000, b"JUNK\0\0\0\0")];
    let heard = hear(Wav, "", &reads).unwrap();
    assert_eq!((heard.first_sample.as_millis(), heard.last_byte.as_millis()), (200, 3000));
    near(heard.underrun, 0.6, 1e-9);
}

#[test]
fn raw_pcm_takes_its_rate_from_the_reply_then_the_configuration() {
    for (content_type, configured, seconds) in [
        (None, None, 0.5),
        (Some("audio/pcm"), Some(12_000), 1.0),
        (Some("audio/L16; Rate=\"8000\"; channels=2"), Some(12_000), 0.75),
    ] {
        let mut meter = Meter::new(Pcm, content_type, configured);
        meter.feed(&tone(12_000), Duration::ZERO);
        near(meter.finish().unwrap().audio, seconds, 1e-9);
    }
    for start in [[0xff, 0xff, 0xff, 0xff], [0xff, 0xfb, 0x90, 0], [0xff, 0xf1, 0x50, 0x80], *b"{\0<\0"] {
        near(hear(Pcm, "", &[(1, &start), (2, &tone(11_998))]).unwrap().audio, 0.5, 1e-9);
    }
    let half_silent = hear(Pcm, "", &[(1, &tone(4800)), (2, &[0; 9600])]).unwrap();
    assert_eq!((half_silent.sound.unwrap().silence_ratio, is_silent(&half_silent)), (0.5, Some(false)));
}

#[test]
fn compressed_audio_is_known_by_its_bytes_and_starts_after_its_headers() {
    for (file, headers, decoded) in COMPRESSED {
        let (head, rest) = file.split_at(headers);
        let (early, late) = rest.split_at(rest.len() / 2);
        let heard = hear(Pcm, "audio/wav", &[(0, head), (200, early), (2200, late)]).unwrap();
        assert_eq!((heard.first_sample.as_millis(), is_silent(&heard)), (200, decoded.then_some(false)), "{headers}");
        near(heard.audio, 1.0, 0.08);
        near(heard.underrun, 1.5, 0.15);
        near(whole(&file.repeat(3)).unwrap().audio, heard.audio.0 * 3.0, 1e-6);
    }
    assert_eq!(is_silent(&whole(fixture!("silence.flac")).unwrap()), Some(true));
}

#[test]
fn what_is_not_whole_audio_says_why() {
    assert_eq!(hear(Mp3, "", &[]), Err(AudioError::Empty));
    assert_eq!(whole(&wav(u32::MAX)), Err(AudioError::Empty));
    let short_wav = [wav(32_000), tone(8000)].concat();
    let silence = fixture!("silence.flac");
    let cut_files = [&fixture!("sized.mp3")[..2000], &fixture!("tone.opus")[..600], &fixture!("tone.flac")[..1000]];
    for bytes in [&short_wav, &short_wav[..30], &silence[..silence.len() - 40]].into_iter().chain(cut_files) {
        assert!(matches!(whole(bytes), Err(AudioError::Incomplete(_))), "{}: {:?}", bytes.len(), whole(bytes));
    }
    for (bytes, words) in [
        (&br#"{"detail": "no such voice"}"#[..], "no such voice"),
        (b"<html>caf\xe9 closed</html>", "closed"),
        (b"Bad Gateway\n", "Bad Gateway"),
        (b"\0\0\0\x18ftypM4A ", "MP4"),
        (&header(1, 16, 0, 0, b""), "0 channels"),
    ] {
        let heard = hear(Pcm, "audio/pcm", &[(1, bytes)]);
        assert!(matches!(&heard, Err(AudioError::Malformed(why)) if why.contains(words)), "{heard:?}");
    }
    assert!(matches!(whole(&tone(8000)), Err(AudioError::Malformed(_))));
}

#[test]
fn where_reads_are_cut_changes_nothing_and_damage_never_panics() {
    let mut random = StdRng::seed_from_u64(1);
    let sentences = [wav(0), tone(900), wav(1800), tone(900)].concat();
    for file in COMPRESSED.map(|(file, ..)| file).into_iter().chain([&sentences[..]]) {
        let want = whole(file).unwrap();
        for _ in 0..6 {
            let (mut rest, mut reads) = (file, Vec::new());
            while !rest.is_empty() {
                reads.push((1, rest.split_off(..random.random_range(1..=rest.len().min(60))).unwrap()));
            }
            assert_eq!(hear(Wav, "", &reads), Ok(want.clone()));
        }
        for _ in 0..60 {
            let mut damaged = file[..random.random_range(1..700)].to_vec();
            let at = random.random_range(0..damaged.len().min(200));
            damaged[at] = random.random();
            assert!(whole(&damaged).ok().is_none_or(|heard| heard.audio.0.is_finite() && heard.audio.0 > 0.0));
        }
    }
}

#[test]
fn a_million_tiny_reads_are_kept_as_few_and_timed_to_a_millisecond() {
    let mut meter = Meter::new(Pcm, None, None);
    (0..1_000_000).for_each(|read| meter.feed(&[0; 2], Duration::from_micros(100 + 10 * read)));
    assert!(meter.reads.len() < 4 * EXACT_READS, "{}", meter.reads.len());
    let heard = meter.finish().unwrap();
    assert_eq!((heard.first_sample.as_micros(), heard.last_byte.as_millis().abs_diff(10_000) <= 1), (100, true));
    assert!((heard.audio.0 - 1e6 / 24_000.0).abs() < 1e-9);
}

#[test]
fn raw_samples_have_their_length_as_floats_and_in_stereo() {
    let floats = Vec::from_iter(wave(24_000).flat_map(|value| (value as f32).to_le_bytes()));
    for (bytes, channels, seconds) in [(tone(24_000), None, 1.0), (floats, None, 1.0), (tone(24_000), Some(2), 0.5)] {
        let mut meter = Meter { channels, ..Meter::new(Pcm, Some("audio/pcm"), None) };
        meter.feed(&bytes, Duration::from_millis(5));
        assert!((meter.finish().unwrap().audio.0 - seconds).abs() < 1e-6);
    }
}
