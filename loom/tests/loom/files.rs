use std::time::Duration;

use convoke_domain::{Attachment, Content};
use convoke_loom::Loom;

use crate::support::*;

pub async fn put(loom: &Loom, content: &[u8]) -> Attachment {
    let mut file = Attachment::default().named("a.pdf");
    (file.id, file.pages) = (Attachment::id_of(content), 3);
    loom.put_file(file.clone(), content.to_vec(), "nul \0".into()).await.unwrap();
    file
}

#[tokio::test]
async fn a_file_is_kept_once_and_read_back_whole() {
    let store = Store::new();
    let loom = store.open();
    let (file, _) = (put(&loom, b"\0\xff").await, put(&loom, b"\0\xff").await);
    assert_eq!(store.number("SELECT count(*) FROM file_contents"), 1);
    assert_eq!(loom.file(file.id.clone()).await.unwrap().unwrap(), b"\0\xff");
    assert_eq!(loom.file_text(file.id.clone()).await.unwrap().unwrap(), "nul \0");
    assert_eq!(loom.renew_file(file.id.clone()).await.unwrap(), Some(file.named("")));
    assert_eq!(loom.renew_file(Attachment::id_of(b"other")).await.unwrap(), None);
}

#[tokio::test]
async fn pruning_keeps_the_files_of_work_that_is_left_or_has_yet_to_be_entered() {
    let store = Store::new();
    let loom = store.open();
    let (done, shared, unentered) = (put(&loom, b"1").await, put(&loom, b"2").await, put(&loom, b"3").await);
    let intent = |files: &[&Attachment]| Content::new("Look.", files.iter().copied().cloned()).to_string();
    let (finished, _) = plan(&loom, spec("finished"), &[intent(&[&done, &shared])]).await;
    work_off(&loom, &finished, answer()).await;
    let (pending, _) = plan(&loom, spec("pending"), &[intent(&[&shared])]).await;
    loom.release_batch(pending).await.unwrap();

    assert_eq!(loom.prune(Duration::ZERO).await.unwrap().batches, 1);
    for (file, is_kept) in [(done, false), (shared, true), (unentered, true)] {
        assert_eq!(loom.file(file.id).await.unwrap().is_some(), is_kept);
    }
}
