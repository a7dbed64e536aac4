use std::{fs, path::Path};

use convoke::{
    Convoke,
    pipeline::{AgentStep, Error, Job, OutputOptions, Pipeline, ReadOptions, RunOptions, Source, Written},
};

use super::support::*;

async fn job(convoke: &Convoke, worker: &Worker, source: Source) -> Job {
    let step = AgentStep::new(&worker.agent()).template("say {{ text }}");
    Pipeline::batch(step).read(convoke, source, ReadOptions::default()).await.unwrap()
}

/// Runs `job` into `path`, and returns how many rows were reused.
async fn run(job: Job, path: &Path) -> u64 {
    let mut options = OutputOptions::default();
    options.columns = Some(vec!["id".into(), "result".into()]);
    let mut output = job.output(Some(path), options).await.unwrap();
    let plan = job.plan(RunOptions::default()).await.unwrap();
    let reused = plan.steps()[0].batch().reused();
    let mut run = plan.start().await.unwrap();
    while let Some(row) = run.next().await {
        output.write(&row.unwrap()).unwrap();
    }
    assert_eq!(output.finish(run.id()).await.unwrap(), Written::Whole);
    assert!(run.finish().await.unwrap().is_success());
    reused
}

#[tokio::test]
async fn a_program_runs_a_batch_over_a_file_or_over_bytes_and_pays_once() {
    let (folder, convoke) = (tempfile::tempdir().unwrap(), runtime().await);
    let (input, output) = (folder.path().join("in.csv"), folder.path().join("out.jsonl"));
    fs::write(&input, "id,text\n1,a\n2,b\n").unwrap();
    let bytes = r#"[{"id": "1", "text": "a"}, {"id": "2", "text": "b"}]"#.as_bytes();
    for source in [Source::Path(input), Source::Bytes(bytes.into())] {
        let worker = Worker::default();
        run(job(&convoke, &worker, source.clone()).await, &output).await;
        let paid = worker.answered();
        assert_eq!(run(job(&convoke, &worker, source).await, &output).await, 2);
        assert_eq!(worker.answered(), paid);
        assert_eq!(
            fs::read_to_string(&output).unwrap(),
            "{\"id\":\"1\",\"result\":\"did say a\"}\n{\"id\":\"2\",\"result\":\"did say b\"}\n"
        );
    }
}

#[tokio::test]
async fn an_output_never_replaces_the_template() {
    let (folder, convoke) = (tempfile::tempdir().unwrap(), runtime().await);
    let template = folder.path().join("ask.txt");
    fs::write(&template, "say {{ text }}").unwrap();
    let mut step = AgentStep::new(&Worker::default().agent());
    step.template_file = Some(template.clone());
    let source = Source::Bytes(b"a\nb\n".as_slice().into());
    let job = Pipeline::batch(step).read(&convoke, source, ReadOptions::default()).await.unwrap();
    let refused = job.output(Some(&template), OutputOptions::default()).await;
    assert!(matches!(refused, Err(Error::OutputIsSource { what: "the template", .. })), "{refused:?}");
}
