//! The shell of every page: one file with its styles inside, which loads nothing from elsewhere.

use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("style.css");
/// A line in each arm's colour.
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' fill='none' \
                    stroke-width='2.5'%3E%3Cpath d='M0 3h16' stroke='%232a78d6'/%3E\
                    %3Cpath d='M0 8h7l3 5h6' stroke='%23e8730c'/%3E%3C/svg%3E";

/// A whole page with no script. style.css lists the classes that `body` may use.
pub fn document(title: &str, body: Markup) -> String {
    shell(title, html! {}, body)
}

pub(super) fn shell(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
                (head)
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}
