//! One JSON line of output.

use std::io::Write;

use serde_json::{Map, Value};

#[derive(Default)]
pub struct Record(Map<String, Value>);

impl Record {
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn flag(&mut self, key: &str, value: bool) {
        self.set(key, u8::from(value));
    }

    pub fn print(self) {
        let line = format!("{}\n", Value::Object(self.0));
        if let Err(error) = std::io::stdout().write_all(line.as_bytes()) {
            crate::die(format!("cannot write a record: {error}"));
        }
    }
}

/// Says that the library cannot set up a config.
pub fn refuse(index: usize, why: &str) {
    let mut record = Record::default();
    record.set("refused", index);
    record.set("error", why);
    record.print();
}
