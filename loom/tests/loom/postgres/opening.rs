use std::net::TcpListener;

use convoke_loom::{FORMAT_VERSION, LoomError};

use crate::support::*;

#[test]
fn a_url_that_cannot_be_used_is_refused_without_its_password() {
    let place = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (url, problem) in [
        (format!("postgres://u:hunter2@{place}/db"), format!("postgres://{place}/db can't be reached")),
        (format!("postgresql://u:hunter@/?2@{place}/db"), "can't be reached".into()),
        (format!("postgres://{place}/db?password=hunter2"), "can't be reached".into()),
        (format!("postgres://u:hunter2@{place}/db?sslmode=sure"), "sslmode is one of".into()),
        (format!("postgres://u:hunter2@{place}/db?sslmode=verify-ca"), "needs sslrootcert".into()),
        (format!("postgres://u:hunter2@{place}/db?sslmode=require&sslrootcert=none.pem"), "none.pem".into()),
        (format!("postgres://u:hunter2@{place}/db?colour=red"), "colour".into()),
        (format!("mysql://u:hunter2@{place}/db"), "mysql://".into()),
        ("postgres://u:hunter2/db".into(), "port".into()),
        ("postgres://u:hunter2@/db".into(), "no host".into()),
    ] {
        let error = at(&url).unwrap_err();
        assert!(error.to_string().contains(&problem), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter"), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_synced_even_where_the_default_is_not_to() {
    let database = Database::new();
    let loom = at(&format!("{}?options=-c%20synchronous_commit%3Doff", database.url)).unwrap();
    database.execute("ALTER TABLE runs ADD CHECK (current_setting('synchronous_commit') != 'off')");
    claimed(&loom).await;
}

#[test]
#[ignore = "needs PostgreSQL"]
fn many_can_create_one_loom_at_once() {
    let database = Database::new();
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| database.open()))));
    assert_eq!(database.number("SELECT sum(version) FROM loom_format"), i64::from(FORMAT_VERSION));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_loom_and_another_programs_schema_are_refused() {
    let database = Database::new();
    database.execute("CREATE SCHEMA convoke; CREATE TABLE theirs (); CREATE TABLE public.states ()");
    assert!(matches!(at(&database.url), Err(LoomError::Damaged { .. })));
    database.execute("DROP TABLE theirs");
    drop(database.open());
    database.execute("UPDATE loom_format SET version = version + 1");
    assert!(matches!(at(&database.url), Err(LoomError::Newer { found, .. }) if found == FORMAT_VERSION + 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn both_engines_have_the_same_columns() {
    let (disk, database) = (Disk::new(), Database::new());
    drop((disk.open(), database.open()));
    let file = rusqlite::Connection::open(disk.path()).unwrap();
    let all = "SELECT count(*), group_concat(quote(t.name || '.' || c.name))
               FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
    let (count, names): (i64, String) = file.query_row(all, [], |row| row.try_into()).unwrap();
    let found = format!(
        "SELECT count(*) FROM information_schema.columns WHERE table_name || '.' || column_name IN ({names})"
    );
    assert_eq!(database.number(&found), count);
}
