//! Puts the pieces of a reply's tool calls together.

use crate::model::ToolCall;

/// Later calls join the last. That is then no valid call, as befits such a reply.
const MOST_CALLS: usize = 1024;

#[derive(Default)]
pub struct Calls(Vec<Numbered>);

struct Numbered {
    /// `None` for a call that came whole.
    index: Option<u32>,
    id: String,
    call: ToolCall,
}

impl Calls {
    pub fn add(&mut self, index: Option<u32>, id: &str, name: &str, arguments: &str) {
        // Some servers give every call the same index, and others give every piece a new id.
        let is_over = |known: &Numbered| {
            let has_ended = known.call.arguments.trim_end().ends_with('}')
                || known.call.arguments.is_empty() && known.call.name != name;
            !id.is_empty() && known.id != id && !name.is_empty() && has_ended
        };
        let place = self.0.iter().rposition(|known| index.is_some() && known.index == index);
        let place = place.filter(|&place| !is_over(&self.0[place])).unwrap_or_else(|| {
            if self.0.len() < MOST_CALLS {
                self.0.push(Numbered { index, id: id.into(), call: ToolCall::default() });
            }
            self.0.len() - 1
        });
        let call = &mut self.0[place].call;
        // Some servers repeat the whole name with each piece.
        if call.name != name {
            call.name.push_str(name);
        }
        call.arguments.push_str(arguments);
    }

    /// Fills in the call at this position from the reply's recap, if it was not streamed. Says whether it did.
    pub fn complete(&mut self, position: usize, name: &str, arguments: &str) -> bool {
        match self.0.get_mut(position) {
            Some(known) if known.call.arguments.is_empty() && !arguments.is_empty() => {
                known.call.arguments = arguments.into()
            }
            Some(_) => return false,
            None => self.add(None, "", name, arguments),
        }
        true
    }

    pub fn has_arguments(&self, index: u32) -> bool {
        self.0.iter().rfind(|known| known.index == Some(index)).is_some_and(|known| !known.call.arguments.is_empty())
    }

    pub fn first(&self) -> Option<&ToolCall> {
        self.0.first().map(|first| &first.call)
    }

    pub fn into_vec(self) -> Vec<ToolCall> {
        self.0.into_iter().map(|numbered| numbered.call).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_find_their_call_however_the_server_numbers_them() {
        for pieces in [
            &[(0, "a", "f", "{"), (1, "b", "g", "{"), (0, "", "", "}"), (1, "", "", "}")][..],
            &[(0, "a", "f", "{}"), (0, "b", "g", "{"), (0, "", "", "}")],
            &[(0, "a", "f", "{"), (0, "b", "f", "}"), (1, "c", "g", "{}")],
        ] {
            let mut calls = Calls::default();
            pieces.iter().for_each(|&(index, id, name, arguments)| calls.add(Some(index), id, name, arguments));
            let made: Vec<String> = calls.into_vec().into_iter().map(|call| call.name + &call.arguments).collect();
            assert_eq!(made, ["f{}", "g{}"], "{pieces:?}");
        }
    }
}
