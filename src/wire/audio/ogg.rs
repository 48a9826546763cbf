//! Ogg pages of Opus or Vorbis. They are timed by their granule positions, and not decoded.

use super::{AudioError, Track, array, cut};

pub const MAGIC: &[u8] = b"OggS\0";
/// No packet of either codec is longer.
const LONGEST_PACKET_SECONDS: f64 = 0.6;

struct Stream {
    rate: f64,
    /// Header packets still to come.
    headers: usize,
    /// Samples before this position were counted, or are the encoder's lead-in.
    position: i64,
}

impl Stream {
    fn open(packet: &[u8]) -> Option<Self> {
        if packet.starts_with(b"OpusHead") {
            return Some(Self { rate: 48_000.0, headers: 2, position: u16::from_le_bytes(array(packet, 10)?).into() });
        }
        let rate = u32::from_le_bytes(array(packet, 12)?);
        (packet.starts_with(b"\x01vorbis") && rate > 0).then(|| Self { rate: rate.into(), headers: 3, position: 0 })
    }
}

struct Page<'a> {
    opens_stream: bool,
    granule: i64,
    body: &'a [u8],
    /// Where each packet that ends in this page does so, in the whole reply.
    packet_ends: Vec<usize>,
    end: usize,
}

fn page(bytes: &[u8], at: usize) -> Option<Page<'_>> {
    let header: [u8; 27] = array(bytes, at)?;
    let body = at + 27 + usize::from(header[26]);
    let (mut end, mut packet_ends) = (body, Vec::new());
    for &segment in bytes.get(at + 27..body)? {
        end += usize::from(segment);
        if segment < 255 {
            packet_ends.push(end);
        }
    }
    let granule = i64::from_le_bytes(array(&header, 6)?);
    Some(Page { opens_stream: header[5] & 2 != 0, granule, body: bytes.get(body..end)?, packet_ends, end })
}

pub fn read(bytes: &[u8], mut at: usize, track: &mut Track) -> Result<(), AudioError> {
    let malformed = |what: &str, at| AudioError::Malformed(format!("the Ogg stream {what} at byte {at}"));
    let mut stream = None;
    while at < bytes.len() {
        if !bytes[at..].iter().zip(MAGIC).all(|(a, b)| a == b) {
            return Err(malformed("has no page", at));
        }
        let page = page(bytes, at).ok_or_else(|| cut("an Ogg page"))?;
        if page.opens_stream {
            stream = Stream::open(page.body);
        }
        let stream = stream.as_mut().ok_or_else(|| malformed("is neither Opus nor Vorbis", at))?;
        let (headers, packets) = page.packet_ends.split_at(stream.headers.min(page.packet_ends.len()));
        stream.headers -= headers.len();
        if !packets.is_empty() && page.granule > stream.position {
            let each = (page.granule - stream.position) as f64 / stream.rate / packets.len() as f64;
            if each > LONGEST_PACKET_SECONDS {
                return Err(malformed("jumps in time", at));
            }
            packets.iter().try_for_each(|&end| track.add_frame(end - 1, 1, each))?;
            stream.position = page.granule;
        }
        at = page.end;
    }
    Ok(())
}
