-- How the tool calls of a run's tree went, and its result's warning again, so that a batch's can be found in SQL.
ALTER TABLE states ADD COLUMN tool_use TEXT;
ALTER TABLE states ADD COLUMN warning TEXT;

-- What is wrong with a batch's answers, as it stood at ended_us.
ALTER TABLE batches ADD COLUMN warnings TEXT;
-- A fingerprint of the template that its latest input was read with.
ALTER TABLE batches ADD COLUMN template BLOB;

-- A fingerprint of the cells that a row's intent was made from, by which the row is known under another template.
ALTER TABLE batch_rows ADD COLUMN cells BLOB;

-- What the tier and the prompt cache saved on a call, and the attempts that may have been billed without a report.
ALTER TABLE records ADD COLUMN tier_saved_nanos INTEGER;
ALTER TABLE records ADD COLUMN cache_saved_nanos INTEGER;
ALTER TABLE records ADD COLUMN unreported_calls INTEGER;
-- Of a row whose answer was copied from another batch: what that had cost.
ALTER TABLE states ADD COLUMN saved_nanos INTEGER;
-- Only batches of the same scope share answers.
ALTER TABLE batches ADD COLUMN scope TEXT;
-- Model calls that may have been in flight when a process that had the batch died.
ALTER TABLE batches ADD COLUMN interrupted_calls INTEGER NOT NULL DEFAULT 0;
-- A fingerprint of its latest input and its definition, by which an unchanged rerun is known.
ALTER TABLE batches ADD COLUMN input BLOB;
-- Set if the row may take no earlier answer: zeros for a fresh start, or a fingerprint of the request to redo it.
ALTER TABLE batch_rows ADD COLUMN afresh BLOB;
CREATE INDEX rows_by_intent ON batch_rows (intent, repeat, definition, batch);
CREATE INDEX rows_asked_afresh ON batch_rows (intent, repeat, definition, afresh) WHERE afresh IS NOT NULL;
-- Whether the row shares the run of an earlier row, and whether it is left alone while others are redone.
ALTER TABLE batch_order ADD COLUMN is_copy INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE batch_order ADD COLUMN is_held INTEGER NOT NULL DEFAULT FALSE;

-- Each file or search that the tree of a batch's row drew on.
CREATE TABLE sources (
    run     TEXT NOT NULL,
    key     BLOB NOT NULL, -- of the body
    body    TEXT NOT NULL,
    version BLOB NOT NULL, -- as it was first seen, or as the row left it
    is_own  INTEGER NOT NULL, -- whether the row's own tools changed it
    PRIMARY KEY (run, key)
) STRICT, WITHOUT ROWID;

-- Results gain `model`, `descendants` and `tool_errors`, from the records.
UPDATE states SET tool_use = '{"errors":' || failed.calls || '}'
FROM (SELECT top.run, count(*) AS calls
      FROM states top JOIN records r ON r.run >= top.run AND r.run < top.run || '`'
                                     AND (r.run = top.run OR r.run > top.run || '_')
      WHERE (body LIKE '{"type":"observed"%,"is_error":true}' OR body LIKE '{"type":"answered","result":{"Err"%')
      GROUP BY top.run) failed
WHERE failed.run = states.run;

UPDATE states SET warning = 'all its children failed'
WHERE status = 'terminated' AND (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'failed') > 0
  AND (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'terminated') = 0;

UPDATE states SET result = substr(result, 1, length(result) - 1)
    || coalesce(',"warning":"' || warning || '"', '')
    || coalesce(',"model":' || (SELECT iif(json_valid(body), body -> '$.model', NULL) FROM records r
                                WHERE r.run = states.run AND states.status != 'failed' AND body LIKE '{"type":"replied"%'
                                ORDER BY seq DESC LIMIT 1), '')
    || ',"descendants":{"terminated":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'terminated')
    || ',"truncated":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'truncated')
    || ',"failed":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'failed')
    || '},"tool_errors":' || coalesce(tool_use ->> 'errors', '0') || '}'
WHERE result IS NOT NULL;

-- The runs that wait on a provider's trouble. Each process rewrites its own for as long as that lasts.
CREATE TABLE provider_waits (
    run      TEXT NOT NULL,
    owner    TEXT NOT NULL,
    until_us INTEGER NOT NULL,
    detail   TEXT NOT NULL,
    PRIMARY KEY (run, owner)
) STRICT, WITHOUT ROWID;

-- Attached files, by a hash of their content. A file's bytes are apart, so that renewing it does not rewrite them.
CREATE TABLE files (
    id       TEXT PRIMARY KEY,
    given_us INTEGER NOT NULL, -- when it was last attached
    facts    TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE file_contents (
    id      TEXT PRIMARY KEY,
    text    TEXT NOT NULL,
    content BLOB NOT NULL -- empty where a model is only ever given the text
) STRICT;

-- A question may be for `ask_user`, and its answer has a text (a refusal's reason, or the answer) and an author.
ALTER TABLE questions ADD COLUMN is_question INTEGER NOT NULL DEFAULT 0;
ALTER TABLE questions ADD COLUMN root TEXT; -- the top run or the row that it is in
ALTER TABLE questions ADD COLUMN reply TEXT;
ALTER TABLE questions ADD COLUMN decided_by TEXT;
CREATE INDEX open_questions ON questions (substr(run, 1, 26), at_us) WHERE decision IS NULL;

-- A parked submission has no owner, and none adopts it until a signal comes for it.
ALTER TABLE submissions ADD COLUMN is_parked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE submissions ADD COLUMN is_signalled INTEGER NOT NULL DEFAULT 0; -- since it last parked
ALTER TABLE submissions ADD COLUMN queue TEXT NOT NULL DEFAULT 'service'; -- which kind of process adopts it
ALTER TABLE submissions ADD COLUMN is_abandoned INTEGER NOT NULL DEFAULT 0; -- cancelled only because its client left
CREATE INDEX runnable_submissions ON submissions (at_us) WHERE is_open AND NOT is_parked;
CREATE INDEX parked_submissions ON submissions (id) WHERE is_open AND is_parked;
CREATE INDEX retryable_submissions ON submissions (request) WHERE key IS NULL AND request IS NOT NULL;
DROP INDEX cancelled_submissions;

-- Runs, at any depth, and batches that someone has cancelled.
CREATE TABLE cancellations (
    run TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The change feed: the last hour's news for whichever process has a run, in the order of its commits.
CREATE TABLE signals (
    seq   INTEGER PRIMARY KEY,
    run   TEXT NOT NULL,
    kind  TEXT NOT NULL,
    at_us INTEGER NOT NULL
) STRICT;

-- What an entity remembered at the end of a run in which its history was folded, so that waking it need not replay
-- the runs before. It only repeats the records: one that can't be read is passed over.
CREATE TABLE checkpoints (
    run    TEXT PRIMARY KEY,
    memory TEXT NOT NULL
) STRICT;

-- Whether it has no rows of its own, but member batches whose ids begin with its id, as a pipeline has.
ALTER TABLE batches ADD COLUMN is_group INTEGER NOT NULL DEFAULT FALSE;
-- Whether the group was started afresh and is not done yet, so that its members take no answer from other batches.
ALTER TABLE batches ADD COLUMN is_fresh INTEGER NOT NULL DEFAULT FALSE;

-- The messages that an entity has been sent, and has not recorded yet.
CREATE TABLE inbox (
    run    TEXT NOT NULL,
    number INTEGER NOT NULL,
    sender TEXT NOT NULL,
    text   TEXT NOT NULL,
    PRIMARY KEY (run, number)
) STRICT;

-- The model call that an entity has deferred to a provider's batch API, or its wait for room in a budget.
CREATE TABLE tickets (
    run      TEXT PRIMARY KEY,
    state    TEXT NOT NULL,
    queue    TEXT NOT NULL,    -- PROVIDER/MODEL
    job      TEXT,             -- the label of the job that it is in
    line     INTEGER,          -- its number there
    sends    INTEGER NOT NULL, -- in jobs that did not run it
    since_us INTEGER NOT NULL,
    at_us    INTEGER NOT NULL, -- when it was last queued, returned or held
    size     INTEGER NOT NULL, -- of its request
    tokens   INTEGER NOT NULL, -- its reservation
    nanos    INTEGER NOT NULL,
    terms    TEXT NOT NULL,
    body     TEXT              -- its request, and then its outcome
) STRICT;
CREATE INDEX tickets_by_state ON tickets (state, run);
CREATE INDEX tickets_of_job ON tickets (job, line) WHERE job IS NOT NULL;

-- A job at a provider's batch API, from before it is asked for until its files there are deleted.
CREATE TABLE provider_jobs (
    label        TEXT PRIMARY KEY,
    work         TEXT NOT NULL, -- the run or batch that it is for
    queue        TEXT NOT NULL,
    stage        TEXT NOT NULL,
    requests     INTEGER NOT NULL,
    finished     INTEGER NOT NULL,
    bytes        INTEGER NOT NULL,
    at_us        INTEGER NOT NULL,
    is_cancelled INTEGER NOT NULL
) STRICT;
CREATE INDEX provider_jobs_of_work ON provider_jobs (work);

-- The client of a service that a top run or a batch belongs to.
CREATE TABLE client_work (
    id     TEXT PRIMARY KEY,
    client TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX work_of_clients ON client_work (client, id);

-- What its submitter noted on a top run or a batch.
CREATE TABLE metadata (
    id    TEXT NOT NULL,
    key   TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (id, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX work_by_metadata ON metadata (key, value, id);
CREATE INDEX top_runs_by_agent ON runs (agent, id) WHERE is_top;
CREATE INDEX top_runs_by_status ON states (status, run) WHERE budget IS NOT NULL;
CREATE INDEX unsettled_submissions ON submissions (id) WHERE is_open OR is_cancelled OR note IS NOT NULL;

-- The allowances and the webhooks of the configs that services have read, so that every process keeps to them.
CREATE TABLE allowances (
    client TEXT PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

CREATE TABLE webhooks (
    name   TEXT NOT NULL,
    event  TEXT NOT NULL,
    client TEXT, -- null for everyone's work
    owner  TEXT NOT NULL -- the service whose config has it
) STRICT;

-- Notifications that a webhook has yet to accept.
CREATE TABLE outbox (
    id       TEXT PRIMARY KEY,
    webhook  TEXT NOT NULL,
    event    TEXT NOT NULL,
    work     TEXT NOT NULL,
    at_us    INTEGER NOT NULL,
    due_us   INTEGER NOT NULL,
    attempts INTEGER NOT NULL
) STRICT;
CREATE INDEX due_notifications ON outbox (webhook, due_us);

-- A name that a batch had before it was continued under another, and that still leads to it.
CREATE TABLE batch_aliases (
    name  BLOB PRIMARY KEY, -- a fingerprint of it
    batch TEXT NOT NULL
) STRICT;

-- The table that a service's batch was made from, as part -1, and a pipeline's results by index.
CREATE TABLE batch_tables (
    batch TEXT NOT NULL,
    part  INTEGER NOT NULL,
    body  BLOB NOT NULL,
    PRIMARY KEY (batch, part)
) STRICT;

-- What a run's agent was up to the record `last`, where it has changed since.
CREATE TABLE earlier_identities (
    run      TEXT NOT NULL,
    last     INTEGER NOT NULL,
    identity BLOB NOT NULL,
    PRIMARY KEY (run, last)
) STRICT, WITHOUT ROWID;

-- The records' usage and reservations again, summed by day since 1970. Pruning leaves it.
CREATE TABLE usage (
    client        TEXT NOT NULL,
    day           INTEGER NOT NULL,
    agent         TEXT NOT NULL,
    model         TEXT NOT NULL,
    writer        TEXT NOT NULL, -- on PostgreSQL a process, so that none waits for another's rows
    runs          INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_nanos    INTEGER NOT NULL,
    priced        INTEGER NOT NULL, -- how many of its calls had a price
    held_tokens   INTEGER NOT NULL,
    held_nanos    INTEGER NOT NULL,
    PRIMARY KEY (client, day, agent, model, writer)
) STRICT, WITHOUT ROWID;

INSERT INTO usage
SELECT '', day, agent, model, '', count(*) FILTER (WHERE is_first), sum(input_tokens), sum(output_tokens),
       coalesce(sum(cost_nanos), 0), count(cost_nanos), 0, 0
FROM (SELECT at_us / 86400000000 AS day, agent, input_tokens, output_tokens, cost_nanos,
             coalesce(iif(json_valid(body), body ->> '$.model', NULL), '') AS model,
             row_number() OVER (PARTITION BY run ORDER BY seq) = 1 AS is_first
      FROM records JOIN runs ON runs.id = records.run WHERE input_tokens + output_tokens > 0) calls
GROUP BY day, agent, model;
