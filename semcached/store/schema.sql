-- Beside diskcache's own Cache table, which maps an entry's id to its bytes.
-- Join to it as `key = +id`: the plus drops the id's integer affinity, without which SQLite scans the table.

-- Narrow rows, so that recording recency never rewrites an answer.
CREATE TABLE IF NOT EXISTS catalog (
    id INTEGER PRIMARY KEY,
    scope INTEGER NOT NULL,
    answer INTEGER NOT NULL,  -- a hash
    reviewed INTEGER NOT NULL,
    curated INTEGER NOT NULL,
    flagged INTEGER NOT NULL,
    origin TEXT,
    parent INTEGER,
    expires REAL NOT NULL,
    used REAL NOT NULL,
    hits INTEGER NOT NULL,
    stage INTEGER NOT NULL  -- see meanings.Stage
);
CREATE INDEX IF NOT EXISTS by_scope ON catalog (scope);
CREATE INDEX IF NOT EXISTS by_expiry ON catalog (expires);
CREATE INDEX IF NOT EXISTS by_recency ON catalog (reviewed, used);
CREATE INDEX IF NOT EXISTS by_origin ON catalog (origin) WHERE origin IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_parent ON catalog (parent) WHERE parent IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_flag ON catalog (flagged) WHERE flagged;
CREATE INDEX IF NOT EXISTS by_stage ON catalog (stage) WHERE stage > 0;

-- One row for each (profile, kb_version, context) that has entries. The triggers keep its counts.
CREATE TABLE IF NOT EXISTS scopes (
    id INTEGER PRIMARY KEY,
    shard INTEGER NOT NULL,
    profile TEXT NOT NULL,
    kb_version TEXT NOT NULL,
    entries INTEGER NOT NULL DEFAULT 0,
    reviewed INTEGER NOT NULL DEFAULT 0,
    curated INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS by_shard ON scopes (shard);
CREATE INDEX IF NOT EXISTS by_profile ON scopes (profile, kb_version);

CREATE TABLE IF NOT EXISTS sources (
    id INTEGER NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (id, source)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_source ON sources (source);

CREATE TABLE IF NOT EXISTS meanings (
    id INTEGER PRIMARY KEY,
    vector BLOB NOT NULL,  -- the question's, float16
    notes BLOB  -- the verifier's
);

CREATE TABLE IF NOT EXISTS samples (
    request_id TEXT NOT NULL UNIQUE,
    entry INTEGER NOT NULL,
    asked REAL NOT NULL,
    question TEXT NOT NULL,
    similarity REAL NOT NULL,
    risk REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS by_entry ON samples (entry);

-- Whatever must outlast eviction, as JSON.
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value BLOB NOT NULL);

CREATE TRIGGER IF NOT EXISTS entry_added AFTER INSERT ON catalog BEGIN
    UPDATE scopes SET entries = entries + 1, reviewed = reviewed + NEW.reviewed, curated = curated + NEW.curated
    WHERE id = NEW.scope;
END;

CREATE TRIGGER IF NOT EXISTS entry_changed AFTER UPDATE OF reviewed, curated ON catalog BEGIN
    UPDATE scopes SET reviewed = reviewed + NEW.reviewed - OLD.reviewed, curated = curated + NEW.curated - OLD.curated
    WHERE id = NEW.scope;
END;

CREATE TRIGGER IF NOT EXISTS answer_changed AFTER UPDATE OF answer ON catalog WHEN NEW.answer != OLD.answer BEGIN
    DELETE FROM samples WHERE entry = OLD.id;
    UPDATE meanings SET notes = NULL WHERE id = OLD.id;
END;

CREATE TRIGGER IF NOT EXISTS entry_removed AFTER DELETE ON catalog BEGIN
    DELETE FROM Cache WHERE key = +OLD.id AND raw = 1;
    DELETE FROM meanings WHERE id = OLD.id;
    DELETE FROM sources WHERE id = OLD.id;
    DELETE FROM samples WHERE entry = OLD.id;
    UPDATE scopes SET entries = entries - 1, reviewed = reviewed - OLD.reviewed, curated = curated - OLD.curated
    WHERE id = OLD.scope;
    DELETE FROM scopes WHERE id = OLD.scope AND entries = 0;
END;

CREATE TRIGGER IF NOT EXISTS scope_removed AFTER DELETE ON scopes
WHEN NOT EXISTS (SELECT 1 FROM scopes WHERE shard = OLD.shard) BEGIN
    DELETE FROM state WHERE name = 'budget:' || OLD.shard;
END;
