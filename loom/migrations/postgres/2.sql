-- The changes of ../2.sql, which says what each is for.

ALTER TABLE states ADD COLUMN tool_use TEXT;
ALTER TABLE states ADD COLUMN warning TEXT;

ALTER TABLE batches ADD COLUMN warnings TEXT;
ALTER TABLE batches ADD COLUMN template BYTEA;

ALTER TABLE batch_rows ADD COLUMN cells BYTEA;

ALTER TABLE records ADD COLUMN tier_saved_nanos BIGINT;
ALTER TABLE records ADD COLUMN cache_saved_nanos BIGINT;
ALTER TABLE records ADD COLUMN unreported_calls BIGINT;
ALTER TABLE states ADD COLUMN saved_nanos BIGINT;
ALTER TABLE batches ADD COLUMN scope TEXT;
ALTER TABLE batches ADD COLUMN interrupted_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN input BYTEA;
ALTER TABLE batch_rows ADD COLUMN afresh BYTEA;
CREATE INDEX rows_by_intent ON batch_rows (intent, repeat, definition, batch);
CREATE INDEX rows_asked_afresh ON batch_rows (intent, repeat, definition, afresh) WHERE afresh IS NOT NULL;
ALTER TABLE batch_order ADD COLUMN is_copy BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE batch_order ADD COLUMN is_held BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE sources (
    run     TEXT COLLATE "C" NOT NULL,
    key     BYTEA NOT NULL,
    body    TEXT NOT NULL,
    version BYTEA NOT NULL,
    is_own  BOOLEAN NOT NULL,
    PRIMARY KEY (run, key)
);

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
    || coalesce(',"model":' || (SELECT substring(body FROM '^.*,"model":("(?:[^"\\]|\\.)*"),') FROM records r
                                WHERE r.run = states.run AND states.status != 'failed' AND body LIKE '{"type":"replied"%'
                                ORDER BY seq DESC LIMIT 1), '')
    || ',"descendants":{"terminated":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'terminated')
    || ',"truncated":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'truncated')
    || ',"failed":' || (SELECT count(*) FROM states s WHERE s.run > states.run || '_' AND s.run < states.run || '`' AND s.status = 'failed')
    || '},"tool_errors":' || coalesce(tool_use::json ->> 'errors', '0') || '}'
WHERE result IS NOT NULL;

CREATE TABLE provider_waits (
    run      TEXT COLLATE "C" NOT NULL,
    owner    TEXT COLLATE "C" NOT NULL,
    until_us BIGINT NOT NULL,
    detail   TEXT NOT NULL,
    PRIMARY KEY (run, owner)
);

CREATE TABLE files (
    id       TEXT COLLATE "C" PRIMARY KEY,
    given_us BIGINT NOT NULL,
    facts    TEXT NOT NULL
);

CREATE TABLE file_contents (
    id      TEXT COLLATE "C" PRIMARY KEY,
    text    TEXT NOT NULL,
    content BYTEA NOT NULL
);
-- Images and PDFs are compressed already.
ALTER TABLE file_contents ALTER COLUMN content SET STORAGE EXTERNAL;

ALTER TABLE questions ADD COLUMN is_question BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE questions ADD COLUMN root TEXT COLLATE "C";
ALTER TABLE questions ADD COLUMN reply TEXT;
ALTER TABLE questions ADD COLUMN decided_by TEXT;
CREATE INDEX open_questions ON questions (substr(run, 1, 26), at_us) WHERE decision IS NULL;

ALTER TABLE submissions ADD COLUMN is_parked BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE submissions ADD COLUMN is_signalled BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE submissions ADD COLUMN queue TEXT NOT NULL DEFAULT 'service';
ALTER TABLE submissions ADD COLUMN is_abandoned BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX runnable_submissions ON submissions (at_us) WHERE is_open AND NOT is_parked;
CREATE INDEX parked_submissions ON submissions (id) WHERE is_open AND is_parked;
CREATE INDEX retryable_submissions ON submissions (request) WHERE key IS NULL AND request IS NOT NULL;
DROP INDEX cancelled_submissions;

CREATE TABLE cancellations (
    run TEXT COLLATE "C" PRIMARY KEY
);

CREATE TABLE signals (
    seq   BIGINT PRIMARY KEY,
    run   TEXT NOT NULL,
    kind  TEXT NOT NULL,
    at_us BIGINT NOT NULL
);

CREATE TABLE checkpoints (
    run    TEXT COLLATE "C" PRIMARY KEY,
    memory TEXT NOT NULL
);

-- Whether it has no rows of its own, but member batches whose ids begin with its id, as a pipeline has.
ALTER TABLE batches ADD COLUMN is_group BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE batches ADD COLUMN is_fresh BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE inbox (
    run    TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    sender TEXT NOT NULL,
    text   TEXT NOT NULL,
    PRIMARY KEY (run, number)
);

CREATE TABLE tickets (
    run      TEXT COLLATE "C" PRIMARY KEY,
    state    TEXT NOT NULL,
    queue    TEXT NOT NULL,
    job      TEXT COLLATE "C",
    line     BIGINT,
    sends    BIGINT NOT NULL,
    since_us BIGINT NOT NULL,
    at_us    BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    tokens   BIGINT NOT NULL,
    nanos    BIGINT NOT NULL,
    terms    TEXT NOT NULL,
    body     TEXT
);
CREATE INDEX tickets_by_state ON tickets (state, run);
CREATE INDEX tickets_of_job ON tickets (job, line) WHERE job IS NOT NULL;

CREATE TABLE provider_jobs (
    label        TEXT COLLATE "C" PRIMARY KEY,
    work         TEXT COLLATE "C" NOT NULL,
    queue        TEXT NOT NULL,
    stage        TEXT NOT NULL,
    requests     BIGINT NOT NULL,
    finished     BIGINT NOT NULL,
    bytes        BIGINT NOT NULL,
    at_us        BIGINT NOT NULL,
    is_cancelled BOOLEAN NOT NULL
);
CREATE INDEX provider_jobs_of_work ON provider_jobs (work);

CREATE TABLE client_work (
    id     TEXT COLLATE "C" PRIMARY KEY,
    client TEXT COLLATE "C" NOT NULL
);
CREATE INDEX work_of_clients ON client_work (client, id);

CREATE TABLE metadata (
    id    TEXT COLLATE "C" NOT NULL,
    key   TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (id, key)
);
CREATE INDEX work_by_metadata ON metadata (key, value, id);
CREATE INDEX top_runs_by_agent ON runs (agent, id) WHERE is_top;
CREATE INDEX top_runs_by_status ON states (status, run) WHERE budget IS NOT NULL;
CREATE INDEX unsettled_submissions ON submissions (id) WHERE is_open OR is_cancelled OR note IS NOT NULL;

CREATE TABLE allowances (
    client TEXT PRIMARY KEY,
    body   TEXT NOT NULL
);

CREATE TABLE webhooks (
    name   TEXT NOT NULL,
    event  TEXT NOT NULL,
    client TEXT,
    owner  TEXT NOT NULL
);

CREATE TABLE outbox (
    id       TEXT PRIMARY KEY,
    webhook  TEXT NOT NULL,
    event    TEXT NOT NULL,
    work     TEXT NOT NULL,
    at_us    BIGINT NOT NULL,
    due_us   BIGINT NOT NULL,
    attempts BIGINT NOT NULL
);
CREATE INDEX due_notifications ON outbox (webhook, due_us);

CREATE TABLE batch_aliases (
    name  BYTEA PRIMARY KEY,
    batch TEXT COLLATE "C" NOT NULL
);

CREATE TABLE batch_tables (
    batch TEXT COLLATE "C" NOT NULL,
    part  BIGINT NOT NULL,
    body  BYTEA NOT NULL,
    PRIMARY KEY (batch, part)
);

CREATE TABLE earlier_identities (
    run      TEXT COLLATE "C" NOT NULL,
    last     BIGINT NOT NULL,
    identity BYTEA NOT NULL,
    PRIMARY KEY (run, last)
);

CREATE TABLE usage (
    client        TEXT NOT NULL,
    day           BIGINT NOT NULL,
    agent         TEXT NOT NULL,
    model         TEXT NOT NULL,
    writer        TEXT NOT NULL,
    runs          BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_nanos    BIGINT NOT NULL,
    priced        BIGINT NOT NULL,
    held_tokens   BIGINT NOT NULL,
    held_nanos    BIGINT NOT NULL,
    PRIMARY KEY (client, day, agent, model, writer)
);

INSERT INTO usage
SELECT '', day, agent, model, '', count(*) FILTER (WHERE is_first), sum(input_tokens), sum(output_tokens),
       coalesce(sum(cost_nanos), 0), count(cost_nanos), 0, 0
FROM (SELECT at_us / 86400000000 AS day, agent, input_tokens, output_tokens, cost_nanos,
             coalesce(substring(body FROM '^.*,"model":"((?:[^"\\]|\\.)*)",'), '') AS model,
             row_number() OVER (PARTITION BY run ORDER BY seq) = 1 AS is_first
      FROM records JOIN runs ON runs.id = records.run WHERE input_tokens + output_tokens > 0) calls
GROUP BY day, agent, model;
