//! A step with a cascade. Each model's answers are a batch of the job's group, which is run over some of the rows.
//!
//! 1. Both models answer a sample, which sets the threshold and shows whether going on is worth it.
//! 2. The cheap model answers the other rows.
//! 3. The dear model answers those below the threshold.
//!
//! Every decision is made from the seed and from the answers in the loom. So a rerun comes to the same ones, and
//! so does a preview, which asks nothing.

mod ballots;
mod draw;
mod members;

use std::sync::Arc;

use convoke_domain::{Cost, RunResult, Saving, Usage};
use convoke_supervisor::BatchReport;
use tokio::sync::mpsc::Sender;

use self::{
    ballots::{Ballots, Rank, is_open},
    draw::Draw,
    members::{Member, Members},
};
use super::{Flow, send};
use crate::{
    CascadeReport, Declined, Error, StepPlan, blocking,
    cascade::{HOPED_SHARE, ratio},
    evaluation::key,
    statistics::Threshold,
};

/// What the sample has shown.
struct Calibration {
    threshold: Threshold<Rank>,
    /// The share of the sample that the threshold keeps.
    kept: f64,
    /// What a row's cheap answers cost beside its dear one.
    cost_ratio: f64,
}

struct Router<'a> {
    members: Members<'a>,
    draw: Draw,
    /// For each row, whether the dear model had answered it before this run.
    had_answer: Vec<bool>,
    report: CascadeReport,
}

impl Flow {
    /// Sends the results of step `at`, which has a cascade. In a preview, they are what the loom has.
    pub(super) async fn send_cascaded(
        &self,
        at: usize,
        plan: &StepPlan,
        out: &Sender<RunResult>,
    ) -> Result<Option<BatchReport>, Error> {
        let Some((members, report)) = Members::new(self, at, plan).zip(plan.cascade()) else {
            return Ok(None);
        };
        let (input, seed, size) = (Arc::clone(&plan.input), self.options.seed, report.sample);
        let draw = blocking(move || Ok(Draw::new(&input, seed, size)?)).await?;
        let (mut dear, mut had_answer) = (members.results(Member::Dear, &|_| true).await?, Vec::new());
        for _ in 0..draw.len() {
            had_answer.push(dear.next().await?.is_terminated());
        }
        drop(dear);
        let mut router = Router { members, draw, had_answer, report };
        let threshold = router.route().await?;
        router.send(threshold, out).await?;
        self.state.lock().cascades.insert(at, router.report);
        Ok(Some(router.members.into_report()))
    }
}

impl Router<'_> {
    /// Asks all that is to be asked, and returns the threshold. That keeps nothing until the sample is whole.
    async fn route(&mut self) -> Result<Threshold<Rank>, Error> {
        let calibration = self.calibrate().await?;
        if let Some(Calibration { kept, cost_ratio, .. }) = calibration {
            let due = self.members.due(Member::Cheap(0), &|row| self.is_undecided(row)).await?;
            if kept * self.undecided() <= cost_ratio * due as f64 {
                self.report.declined = Some(Declined::TooFewKept(kept));
            }
        }
        if self.report.declined.is_some() {
            self.members.ask([Member::Dear], &|_| true).await?;
        }
        let Some(Calibration { threshold, .. }) = calibration.filter(|_| self.report.declined.is_none())
        else {
            return Ok(Threshold::None);
        };

        let is_undecided = |row| self.is_undecided(row);
        self.members.ask((0..self.report.votes.unwrap_or(1)).map(Member::Cheap), &is_undecided).await?;
        let (mut ballots, mut is_kept) = (self.ballots(&is_undecided).await?, Vec::new());
        for row in 0..self.draw.len() {
            let ballot = ballots.next().await?;
            if ballot.open().is_some() {
                return Ok(threshold);
            }
            is_kept.push(ballot.winner(self.draw.tie(row)).is_some_and(|(_, rank)| threshold.keeps(rank)));
        }
        drop(ballots);
        self.members.ask([Member::Dear], &|row| !is_kept[row]).await?;
        Ok(threshold)
    }

    /// `None` if the sample is not whole yet, or the cascade has been declined.
    async fn calibrate(&mut self) -> Result<Option<Calibration>, Error> {
        let is_sampled = |row| self.draw.is_sampled(row);
        let due = self.members.due(Member::Cheap(0), &is_sampled).await?;
        if HOPED_SHARE * self.undecided() <= self.members.cascade.price_ratio * due as f64 {
            self.report.declined = Some(Declined::AlreadyAnswered);
            return Ok(None);
        }
        self.members.ask([Member::Dear, Member::Cheap(0)], &is_sampled).await?;
        let (mut first, mut lead) = (self.members.results(Member::Cheap(0), &is_sampled).await?, 0);
        for _ in 0..self.draw.len() {
            match first.next().await? {
                result if is_open(&result) => {
                    self.report.declined = self.members.forgive_cheap_stop().map(Declined::NoAnswers);
                    return Ok(None);
                }
                result if result.is_terminated() => lead += if result.logprob.is_some() { 1 } else { -1 },
                _ => {}
            }
        }
        drop(first);
        self.report.votes = (lead < 0).then(|| self.members.cascade.votes());
        self.members.ask((1..self.report.votes.unwrap_or(1)).map(Member::Cheap), &is_sampled).await?;

        let (mut dear, mut ballots) =
            (self.members.results(Member::Dear, &is_sampled).await?, self.ballots(&is_sampled).await?);
        let (mut sample, mut spent) = (Vec::new(), [Usage::default(); 2]);
        for row in 0..self.draw.len() {
            let (dear, ballot) = (dear.next().await?, ballots.next().await?);
            if is_open(&dear) || ballot.open().is_some() {
                return Ok(None);
            }
            spent[0] += ballot.usage();
            spent[1] += dear.usage;
            // A row with no cheap answer is never kept, and only makes the sample smaller. One with no dear
            // answer counts as a disagreement.
            let winner = ballot.winner(self.draw.tie(row));
            sample.extend(winner.map(|(cheap, rank)| {
                (rank, dear.is_terminated() && key(&dear.result) == key(&cheap.result))
            }));
        }
        let threshold = Threshold::calibrate(&sample, self.draw.asked(), self.report.agreement);
        let kept = sample.iter().filter(|(rank, _)| threshold.keeps(*rank)).count() as f64
            / self.report.sample as f64;
        let cost_ratio = match spent.map(|usage| usage.cost_without_reuse()) {
            [Some(cheap), Some(dear)] => ratio(cheap.dollars(), dear.dollars()),
            _ => self.members.cascade.price_ratio * self.report.votes.unwrap_or(1) as f64,
        };
        Ok(Some(Calibration { threshold, kept, cost_ratio }))
    }

    /// Sends each row the dear model's answer if it has one, or else a cheap one that `threshold` keeps. Its usage is
    /// that of both models.
    async fn send(&mut self, threshold: Threshold<Rank>, out: &Sender<RunResult>) -> Result<(), Error> {
        let (mut dear, mut ballots) =
            (self.members.results(Member::Dear, &|_| true).await?, self.ballots(&|_| true).await?);
        let (mut on_cheap, mut on_sample) = (Usage::default(), (Usage::default(), 0));
        for row in 0..self.draw.len() {
            let (dear, ballot) = (dear.next().await?, ballots.next().await?);
            let is_sampled = self.draw.is_sampled(row);
            let kept = ballot.winner(self.draw.tie(row)).filter(|(_, rank)| threshold.keeps(*rank));
            let kept = kept.filter(|_| !dear.is_terminated() && !is_sampled && ballot.open().is_none());
            self.report.cheap_rows += u64::from(kept.is_some());
            self.report.dear_rows += u64::from(dear.is_terminated());
            if is_sampled && dear.is_terminated() {
                on_sample.0 += dear.usage;
                on_sample.1 += 1;
            }
            let waiting = ballot.open().filter(|cheap| cheap.waiting.is_some() && is_open(&dear));
            let mut usage = ballot.usage();
            on_cheap += usage;
            usage += dear.usage;
            let mut result = kept.map(|(cheap, _)| cheap).or(waiting).cloned().unwrap_or(dear);
            result.usage = usage;
            send(out, result).await;
        }
        let costs = on_cheap.cost_without_reuse().zip(on_sample.0.cost_without_reuse());
        self.report.saved = costs.map(|(cheap, sample)| {
            let spared = sample.dollars() * self.report.cheap_rows as f64 / f64::from(on_sample.1);
            Saving::between(Cost::from_dollars(spared), cheap)
        });
        Ok(())
    }

    async fn ballots(&self, rows: &(dyn Fn(usize) -> bool + Sync)) -> Result<Ballots, Error> {
        let mut answers = Vec::new();
        for vote in 0..self.report.votes.unwrap_or(1) {
            answers.push(self.members.results(Member::Cheap(vote), rows).await?);
        }
        Ok(Ballots(answers))
    }

    /// Whether `row` could yet be left to the cheap model.
    fn is_undecided(&self, row: usize) -> bool {
        self.draw.is_asked(row) && !self.draw.is_sampled(row) && !self.had_answer[row]
    }

    fn undecided(&self) -> f64 {
        (0..self.draw.len()).filter(|&row| self.is_undecided(row)).count() as f64
    }
}
