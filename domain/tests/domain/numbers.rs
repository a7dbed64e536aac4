//! Numbers keep their digits, and what was stored before they did still reads the same.

use convoke_domain::{Cost, Fingerprint, Record, Spend};
use serde_json::Value;

#[test]
fn records_with_fractions_are_read_back() {
    let amount = Spend { tokens: 7, cost: Cost::from_dollars(0.000_000_25) };
    for record in [Record::Reserved { amount }, Record::Rewarded { turn: 1, value: -0.5 }] {
        let stored = serde_json::to_string(&record).unwrap();
        assert_eq!(serde_json::from_str::<Record>(&stored).unwrap(), record);
    }
}

#[test]
fn a_fingerprint_does_not_depend_on_how_a_number_is_spelled() {
    let schema: Value = serde_json::from_str(r#"{"a":[1.50,1e3,-7,18446744073709552000]}"#).unwrap();
    let as_first_released = r#"{"a":[1.5,1000.0,-7,1.8446744073709552e+19]}"#;
    assert_eq!(Fingerprint::of(&schema), Fingerprint::of_text(as_first_released));
}
