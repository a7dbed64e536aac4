//! Any `.env` gives variables or an error, and never a panic.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{discover, folder, report};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_in_a_dotenv_spares_the_line_before_or_is_named(
        noise in r#"([A=#'"`\\ \t\r\n$é😀\x00\u{feff}\u{a0}]|export |\nB=|\$\{A\}|\\n){0,16}"#,
    ) {
        match discover(&folder(&[(".env", &format!("FIRST=1\n{noise}"))]), None, &[]) {
            Ok(config) => prop_assert_eq!(config.var("FIRST"), Some("1")),
            Err(error) => prop_assert!(report(&error).contains(".env"), "{}", report(&error)),
        }
    }
}
