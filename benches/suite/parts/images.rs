//! A folder of one-megabyte images, each attached to its row, and then the rerun that pays for none.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_testkit::{MockProvider, Project, Response, agent, png, say};

use crate::{
    Size, batch,
    process::{self, CONTROL_PATH, Cost, MockProcess},
    report::{Section, count, number},
    role::Role,
};

const FEW: usize = 1_000;
const MANY: usize = 10_000;
const IMAGE_BYTES: usize = 1_000_000;
/// Long enough for the calls in flight to reach their limit.
const LATENCY: Duration = Duration::from_millis(500);

pub fn run(size: Size) -> Section {
    let (few, many) = (size.of(FEW), size.of(MANY));
    let model = MockProcess::start(&Role::SeeingModel);
    let small = Folder::new(&model, few).run();
    let folder = Folder::new(&model, many);
    let (large, calls) = (folder.run(), model.control());
    let again = folder.run();

    let mut section = Section::new(&["Images", "Seconds", "CPU an image, ms", "Peak MiB"]);
    for (label, cost, images) in
        [(count(few), small, few), (count(many), large, many), ("The same again".into(), again, many)]
    {
        section.row(&label, &[cost.wall_seconds, cost.micros_each(images) / 1e3, cost.peak_mib].map(number));
    }
    let growth = large.micros_each(many) / small.micros_each(few);
    section.target("under 300 MiB", large.peak_mib.max(again.peak_mib) < 300.0);
    section.target(
        &format!("an image costs at most 1.5 times one of the few ({})", number(growth)),
        growth <= 1.5,
    );
    section.target("the rerun makes no call", model.control() == calls);
    section
}

struct Folder {
    project: Project,
    images: usize,
}

impl Folder {
    fn new(model: &MockProcess, images: usize) -> Self {
        let project = Project::at(&model.base_url, &agent("worker", "", ""), "max_concurrency = 256", "");
        let mut noise = vec![0; IMAGE_BYTES];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        for image in 0..images {
            noise[..8].copy_from_slice(&(image as u64).to_be_bytes());
            project.write(&format!("scans/{image:05}.png"), png(1024, &noise));
        }
        Self { project, images }
    }

    /// Runs the batch, and checks that each row's own image reached the model whole.
    fn run(&self) -> Cost {
        let mut command = self.project.command(batch::binary());
        command.args([
            "batch",
            "scans",
            "--attach",
            "path",
            "--template",
            "Describe it.",
            "--output",
            "out.jsonl",
        ]);
        let (cost, rows) = (process::measure(command.args(["--concurrency", "256"])), self.project.rows());
        assert_eq!(rows.len(), self.images);
        for row in rows {
            let path = self.project.path().join(row["input"]["path"].as_str().expect("a path"));
            assert_eq!(
                row["result"],
                convoke::Attachment::id_of(&fs::read(path).expect("the image")),
                "{row}"
            );
        }
        cost
    }
}

/// Answers with a hash of the image that it was sent.
pub fn model() -> MockProvider {
    let calls = AtomicUsize::new(0);
    MockProvider::start(move |request| {
        if request.path() == CONTROL_PATH {
            return Response::json(calls.load(Relaxed).into());
        }
        calls.fetch_add(1, Relaxed);
        let url = request.messages()[1]["content"][0]["image_url"]["url"].as_str().expect("an image");
        let image = BASE64_STANDARD.decode(url.trim_start_matches("data:image/png;base64,")).expect("base64");
        say(convoke::Attachment::id_of(&image)).after(LATENCY)
    })
}
