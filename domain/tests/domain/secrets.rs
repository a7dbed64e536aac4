use std::path::Path;

use convoke_domain::{
    Redactor,
    secrets::{in_private_variable, in_variable, is_credential_file, is_secret_variable},
};

#[test]
fn a_variable_is_a_secret_by_its_name_or_its_value() {
    for (name, value, sought) in [
        ("AWS_SECRET_ACCESS_KEY", "/Dummy0123456789", "/Dummy0123456789"),
        ("npm_config__authToken", "dummyxkqjw", "dummyxkqjw"),
        ("STRIPE_KEY", "DUMMY-stripe", "DUMMY-stripe"),
        ("SECRET_KEY", "development", "SECRET_KEY=development"),
        ("DB_URL", "postgres://me:development@db", "://me:development@"),
        ("DB_URL", "postgres://me:DUMMY/pa1ss@db/shop", "DUMMY/pa1ss"),
        ("DBPASS", "DUMMYdbpass1", "DUMMYdbpass1"),
        ("OPENAIKEY", "DUMMYoa12345", "DUMMYoa12345"),
        ("AUTH_HEADER", "Basic ZHVtbXk6ZHVtbXk=", "ZHVtbXk6ZHVtbXk="),
        ("SLACK_URL", "https://hooks.slack.com/services/T0/B0/DUMMY", "services/T0/B0/DUMMY"),
        ("MYSQL_PWD", "short", "MYSQL_PWD=short"),
        ("DATABASE_URL", "postgres://me:dummy@word@db/shop", "dummy@word"),
        ("REDIS_URL", "redis://:pw@db", "://:pw@"),
        ("STORE", "Server=db;Password=dummy-word;", "dummy-word"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/dummy", "https://hooks.example/dummy"),
        ("MINE", "ghp_0123456789abcdefghijABCD", "ghp_0123456789abcdefghijABCD"),
    ] {
        assert!(is_secret_variable(name, value), "{name}");
        assert_eq!(in_variable(name, value), [sought]);
    }
}

#[test]
fn ordinary_variables_are_left_alone() {
    for (name, value) in [
        ("PWD", "/work/shop"),
        ("OLDPWD", "/work"),
        ("SSH_AUTH_SOCK", "/run/agent.1"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "100000000"),
        ("HTTPS_PROXY", "http://proxy.example:8080"),
        ("NODE_ENV", "development"),
        ("OPENAI_MODEL", "gpt-4o-mini"),
        ("AWS_REGION", "eu-west-1"),
        ("COMPANY", "Acme Trading"),
        ("LLM", "gpt-4o-mini"),
        ("LLM", "claude-3-5-sonnet-20241022"),
        ("LLM", "meta-llama/Llama-3.1-8B-Instruct"),
        ("REGISTRY", "http://localhost:4873/@shop/ui"),
        ("QUEUE", "orders-v2"),
        ("DATA", "data/input.csv"),
        ("APP_TITLE", "MyShopApp"),
        ("ADMIN", "bob1a2b3@example.com"),
        ("POSTGRES_DB", "myapp_dev2"),
        ("PLAN", "Basic membership"),
        ("GIT_ASKPASS", "ask-helper"),
    ] {
        assert!(!is_secret_variable(name, value) && in_private_variable(name, value).is_empty(), "{name}");
    }
}

#[test]
fn a_withheld_word_or_path_is_not_redacted_everywhere() {
    for (name, value) in [
        ("SORT_KEY", "created_at"),
        ("USE_AUTH", "true"),
        ("SESSION_TOKEN_TTL", "86400000"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/shop/Key.json"),
    ] {
        assert!(is_secret_variable(name, value) && in_private_variable(name, value).is_empty(), "{name}");
    }
}

#[test]
fn a_generated_value_is_a_secret_under_any_name() {
    for value in ["Tr0ub4dor&3", "Summer2024!", "0123456789abcdef01234567", "x7Kp2mQ9", "qZrTxWkLpBnVcXsD"] {
        assert_eq!(in_private_variable("SHOP_DB", value), [value]);
    }
}

#[test]
fn credential_files_are_known_by_name_and_folder() {
    for path in [".NETRC", "a/prod.env", ".env.local", "id_ed25519", ".kube/config", "a.tfstate.backup"] {
        assert!(is_credential_file(Path::new(path)), "{path}");
    }
    for path in [".env.example", "id_rsa.pub", "config", "credentials.rs", "env", "token"] {
        assert!(!is_credential_file(Path::new(path)), "{path}");
    }
}

#[test]
fn a_model_is_shown_shapes_but_no_private_key() {
    let redactor = Redactor::new([""; 0]);
    assert_eq!(redactor.for_model("sk-proj-very-secret"), "sk-proj-very-secret");
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", "DUMMYpem".repeat(8));
    assert!(!redactor.for_model(&key).contains("DUMMY"));
}
