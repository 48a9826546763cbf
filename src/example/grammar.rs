//! Writes a sentence of a grammar. A regex is a grammar of one rule.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

use super::Dice;

/// From here on only the quickest way out is taken, and at twice this the attempt fails.
const DEEP: usize = 200;
const ENDLESS: usize = usize::MAX;

#[derive(Clone)]
pub enum Expr {
    Literal(String),
    /// The few characters that stand for a class.
    Class(Vec<char>),
    Sequence(Vec<Expr>),
    Either(Vec<Expr>),
    Repeat(Box<Expr>, usize, Option<usize>),
    Rule(usize),
}

impl Expr {
    /// Prefers the plainest characters, on which all dialects of `\w`, `\d` and `.` agree.
    pub fn class(class: &ClassUnicode) -> Self {
        let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
        let plain = ['a'..='z', '0'..='9', 'A'..='Z', ' '..=' ', '!'..='~'];
        let found = plain.into_iter().map(|range| range.filter(holds).collect::<Vec<_>>()).find(|set| !set.is_empty());
        Self::Class(found.unwrap_or_else(|| class.iter().map(|range| range.start()).take(1).collect()))
    }

    fn from_hir(hir: &Hir) -> Self {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => Self::Sequence(Vec::new()),
            HirKind::Literal(literal) => Self::Literal(String::from_utf8_lossy(&literal.0).into()),
            HirKind::Class(Class::Unicode(class)) => Self::class(class),
            HirKind::Class(Class::Bytes(class)) => {
                Self::class(&class.to_unicode_class().unwrap_or(ClassUnicode::empty()))
            }
            HirKind::Repetition(repeat) => Self::Repeat(
                Self::from_hir(&repeat.sub).into(),
                repeat.min as usize,
                repeat.max.map(|max| max as usize),
            ),
            HirKind::Capture(capture) => Self::from_hir(&capture.sub),
            HirKind::Concat(parts) => Self::Sequence(parts.iter().map(Self::from_hir).collect()),
            HirKind::Alternation(options) => Self::Either(options.iter().map(Self::from_hir).collect()),
        }
    }

    /// How many rules deep its shallowest sentence is, given the same of each rule.
    fn height(&self, rules: &[usize], work: &mut usize) -> usize {
        *work += 1;
        match self {
            Self::Class(set) if set.is_empty() => ENDLESS,
            Self::Literal(_) | Self::Class(_) | Self::Repeat(_, 0, _) => 0,
            Self::Sequence(parts) => parts.iter().map(|part| part.height(rules, work)).max().unwrap_or(0),
            Self::Either(options) => options.iter().map(|option| option.height(rules, work)).min().unwrap_or(ENDLESS),
            Self::Repeat(part, ..) => part.height(rules, work),
            Self::Rule(index) => rules[*index].saturating_add(1),
        }
    }
}

/// Its first rule is the root.
pub struct Grammar {
    rules: Vec<Expr>,
    heights: Vec<usize>,
}

impl Grammar {
    /// Every [`Expr::Rule`] must be an index into `rules`.
    pub fn new(rules: Vec<Expr>) -> Result<Self, String> {
        let mut heights = vec![ENDLESS; rules.len()];
        for _ in 0..DEEP {
            let next: Vec<usize> = rules.iter().map(|rule| rule.height(&heights, &mut 0)).collect();
            if std::mem::replace(&mut heights, next) == heights {
                break;
            }
        }
        match heights.first() {
            None | Some(&ENDLESS) => Err("no answer can complete the constraint".into()),
            Some(_) => Ok(Self { rules, heights }),
        }
    }

    pub fn from_regex(pattern: &str) -> Result<Self, String> {
        let hir = regex_syntax::parse(pattern).map_err(|error| error.to_string())?;
        Self::new(vec![Expr::from_hir(&hir)])
    }

    /// Repeats things about `size` times, where it may choose.
    pub fn write(&self, size: usize, dice: &mut Dice) -> Result<String, String> {
        let mut writer = Writer { grammar: self, size, dice, out: String::new() };
        writer.write(&Expr::Rule(0), 0)?;
        Ok(writer.out)
    }
}

struct Writer<'a> {
    grammar: &'a Grammar,
    size: usize,
    dice: &'a mut Dice,
    out: String,
}

impl Writer<'_> {
    fn may_grow(&self, depth: usize) -> bool {
        depth < DEEP && self.out.len() < self.size * 32
    }

    fn height(&mut self, expr: &Expr) -> Result<usize, String> {
        let mut work = 0;
        let height = expr.height(&self.grammar.heights, &mut work);
        self.dice.spend(work).map(|()| height)
    }

    fn write(&mut self, expr: &Expr, depth: usize) -> Result<(), String> {
        self.dice.spend(if let Expr::Literal(text) = expr { 1 + text.len() } else { 1 })?;
        match expr {
            _ if depth > 2 * DEEP => return Err("the constraint nests too deeply".into()),
            Expr::Literal(text) => self.out.push_str(text),
            Expr::Class(set) => self.out.extend(self.dice.pick(set)),
            Expr::Sequence(parts) => parts.iter().try_for_each(|part| self.write(part, depth + 1))?,
            Expr::Either(options) => {
                let option = self.choose(options, depth)?;
                self.write(option, depth + 1)?;
            }
            Expr::Repeat(part, least, most) => self.repeat(part, *least, most.unwrap_or(usize::MAX), depth)?,
            Expr::Rule(index) => self.write(&self.grammar.rules[*index], depth + 1)?,
        }
        Ok(())
    }

    /// Leans to the deeper options while the answer may grow, and then takes the shallowest, which ends recursion.
    fn choose<'e>(&mut self, options: &'e [Expr], depth: usize) -> Result<&'e Expr, String> {
        let heights: Vec<usize> = options.iter().map(|option| self.height(option)).collect::<Result<_, _>>()?;
        let possible = heights.iter().filter(|&&height| height != ENDLESS);
        let deepen = self.may_grow(depth) && self.dice.below(self.size + 2) > 1;
        let wanted = if deepen { possible.max() } else { possible.min() };
        let fitting: Vec<_> = options.iter().zip(&heights).filter(|(_, height)| Some(*height) == wanted).collect();
        self.dice.pick(&fitting).map(|(option, _)| *option).ok_or_else(|| "no option can be completed".into())
    }

    fn repeat(&mut self, part: &Expr, least: usize, most: usize, depth: usize) -> Result<(), String> {
        (0..least).try_for_each(|_| self.write(part, depth + 1))?;
        if self.height(part)? == ENDLESS {
            return Ok(());
        }
        for _ in least..most.min(least.saturating_add(self.size)) {
            let start = self.out.len();
            if self.may_grow(depth) {
                self.write(part, depth + 1)?;
            }
            // An answer padded with whitespace would look like one that ran away.
            if self.out[start..].trim().is_empty() {
                break;
            }
        }
        Ok(())
    }
}
