//! Writes a value as YAML in a random mixture of the ways in which people write it.

use fastrand::Rng;
use serde_json::Value;

pub struct Writer {
    random: Rng,
    pub text: String,
    /// Each is `# note N`, on a line whose key path does not hold the word `rollingUpdate`.
    pub comments: usize,
    is_commenting: bool,
}

impl Writer {
    pub fn write(value: &Value, seed: u64) -> Self {
        let mut writer = Self { random: Rng::with_seed(seed), text: String::new(), comments: 0, is_commenting: true };
        writer.members(value, 0, false);
        writer
    }

    fn spaces(&mut self, count: usize) {
        self.text += &" ".repeat(count);
    }

    /// A comment needs no space after a quote or a bracket.
    fn end_line(&mut self) {
        if self.is_commenting && self.random.u8(..4) == 0 {
            let may_touch = self.text.ends_with(['"', '\'', ']', '}', '[', '{', ',']) && self.random.bool();
            self.text += &format!("{}# note {};", if may_touch { "" } else { " " }, self.comments);
            self.comments += 1;
        }
        self.text.push('\n');
    }

    fn shuffled<'v>(&mut self, value: &'v Value) -> Vec<(&'v String, &'v Value)> {
        let mut members: Vec<_> = value.as_object().unwrap().iter().collect();
        self.random.shuffle(&mut members);
        members
    }

    fn key(&mut self, key: &str) -> bool {
        self.scalar(&key.into(), None);
        self.text.push(':');
        let was_commenting = self.is_commenting;
        self.is_commenting &= key != "rollingUpdate";
        was_commenting
    }

    fn members(&mut self, value: &Value, column: usize, mut is_after_dash: bool) {
        for (key, member) in self.shuffled(value) {
            if !std::mem::take(&mut is_after_dash) {
                self.spaces(column);
            }
            let was_commenting = self.key(key);
            self.block(member, column);
            self.is_commenting = was_commenting;
        }
    }

    /// After a key at `column`.
    fn block(&mut self, value: &Value, column: usize) {
        let (is_block, step) = (self.random.u8(..5) > 0, self.random.usize(1..5));
        match value {
            Value::Object(members) if is_block && !members.is_empty() => {
                self.end_line();
                self.members(value, column + step, false);
            }
            Value::Array(items) if is_block && !items.is_empty() => {
                self.end_line();
                for item in items {
                    self.spaces(column + step - 1);
                    self.text += "- ";
                    if item.as_object().is_some_and(|it| !it.is_empty()) && self.random.bool() {
                        self.members(item, column + step + 1, true);
                    } else {
                        self.flow(item, column + step);
                        self.end_line();
                    }
                }
            }
            Value::String(text) if text.contains(' ') && self.random.bool() => {
                self.text += [" |-", " >-"][self.random.usize(..2)];
                self.end_line();
                self.spaces(column + step);
                self.text += &format!("{text}\n{}", ["", "\n"][self.random.usize(..2)]);
            }
            _ => {
                self.text.push([' ', ' ', ' ', '\t'][self.random.usize(..4)]);
                self.flow(value, column);
                self.end_line();
            }
        }
    }

    /// Between brackets a line may start anywhere.
    fn gap(&mut self, column: usize) {
        if self.random.bool() {
            self.end_line();
            let count = self.random.usize(..column + 5);
            self.spaces(count);
        }
    }

    fn flow(&mut self, value: &Value, column: usize) {
        let (brackets, children): (_, Vec<_>) = match value {
            Value::Object(_) => {
                (['{', '}'], self.shuffled(value).into_iter().map(|(key, it)| (Some(key), it)).collect())
            }
            Value::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
            _ => return self.scalar(value, Some(column)),
        };
        self.text.push(brackets[0]);
        for (index, (key, child)) in children.iter().enumerate() {
            self.gap(column);
            let was_commenting = key.map_or(self.is_commenting, |key| self.key(key));
            self.spaces(key.iter().count());
            self.flow(child, column);
            if index + 1 < children.len() || self.random.bool() {
                self.text += [",", ", "][self.random.usize(..2)];
            }
            if !was_commenting || self.is_commenting {
                continue;
            }
            // The rest of its line goes with it.
            self.text.push('\n');
            self.is_commenting = true;
        }
        self.gap(column);
        self.text.push(brackets[1]);
    }

    /// A quoted value may go on in any column of the next line.
    fn scalar(&mut self, value: &Value, column: Option<usize>) {
        let Some(text) = value.as_str() else { return self.text += &value.to_string() };
        let is_word =
            text.len() > 3 && text != "true" && text.chars().all(|c| c.is_ascii_alphabetic() || "./-".contains(c));
        let quoted = match self.random.u8(..6) {
            0..4 if is_word || (text == "-" && self.text.ends_with('[')) => text.into(),
            0..5 => format!("'{}'", text.replace('\'', "''")),
            _ => value.to_string(),
        };
        let fold = column.map_or(" ".into(), |column| format!("\n{}", " ".repeat(self.random.usize(..column + 3))));
        self.text += &quoted.replacen(' ', &fold, self.random.usize(..3));
    }
}
