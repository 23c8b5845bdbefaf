SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.ledger_audit_recordings (
    id bigint NOT NULL,
    document text NOT NULL
);
CREATE SEQUENCE public.ledger_audit_recordings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ledger_audit_recordings_id_seq OWNED BY public.ledger_audit_recordings.id;
CREATE TABLE public.ledger_audit_rows (
    id bigint NOT NULL,
    normalized_key text NOT NULL,
    sequence integer NOT NULL,
    timeout_s double precision,
    policy_hash text,
    recorded_by text,
    retracted_id bigint,
    run_id text,
    request_key text,
    result_at text,
    attempts text,
    max_attempts text,
    error text,
    applied text,
    base_wait_s text,
    state text,
    workflow text,
    error_class text,
    retry_after text,
    first_sent_at text,
    checked_at text,
    next_run_at text,
    deadline text,
    result_id text,
    payload_hash text,
    next_wait_s text,
    owner text,
    note text,
    approval text
);
CREATE SEQUENCE public.ledger_audit_rows_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ledger_audit_rows_id_seq OWNED BY public.ledger_audit_rows.id;
CREATE TABLE public.ledger_audit_settings (
    name text NOT NULL,
    value text NOT NULL
);
ALTER TABLE ONLY public.ledger_audit_recordings ALTER COLUMN id SET DEFAULT nextval('public.ledger_audit_recordings_id_seq'::regclass);
ALTER TABLE ONLY public.ledger_audit_rows ALTER COLUMN id SET DEFAULT nextval('public.ledger_audit_rows_id_seq'::regclass);
INSERT INTO public.ledger_audit_recordings VALUES (1, '{"user": "operator-a", "recorded_at": 1788220440.0, "note": "", "changes": [{"key": "verified-yes", "fact": "yes", "binding": {"run_id": "verified-yes", "attempts": "1", "result_at": "2026-08-31T23:40:38.001000+00:00", "error": "TimeoutError: timed out"}, "row_count": 2, "edits": {"applied": ["unknown", "yes", null, false], "checked_at": ["", "2026-09-01 08:54:00+09:00", null, false], "result_id": ["", "PAY-2", null, false]}, "snapshot": {"run_id": "verified-yes", "request_key": "verified-yes", "max_attempts": "4", "base_wait_s": "2", "attempts": "1", "next_wait_s": "", "next_run_at": "", "state": "", "applied": "yes", "checked_at": "2026-09-01 08:54:00+09:00", "result_id": "PAY-2"}, "is_append": false, "result_bound": null, "journal_row_id": 27, "match_count": 1, "stop_texts": []}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_recordings VALUES (2, '{"user": "operator-b", "recorded_at": 1788220500.0, "note": "", "changes": [{"key": "verified-no", "fact": "no", "binding": {"run_id": "verified-no", "attempts": "1", "result_at": "2026-08-31T23:40:39.001000+00:00", "error": "TimeoutError: timed out"}, "row_count": 2, "edits": {"applied": ["unknown", "no", null, false], "checked_at": ["", "2026-09-01 08:55:00+09:00", null, false]}, "snapshot": {"run_id": "verified-no", "request_key": "verified-no", "max_attempts": "4", "base_wait_s": "2", "attempts": "1", "next_wait_s": "", "next_run_at": "", "state": "", "applied": "no", "checked_at": "2026-09-01 08:55:00+09:00"}, "is_append": false, "result_bound": null, "journal_row_id": 28, "match_count": 1, "stop_texts": []}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_recordings VALUES (3, '{"user": "operator-a", "recorded_at": 1788220560.0, "note": "", "changes": [{"key": "resumed", "fact": "resumed", "binding": {"run_id": "resumed", "attempts": "1", "result_at": "2026-08-31T23:40:35.001000+00:00", "error": "403"}, "row_count": 2, "edits": {"run_id": ["", "resumed.r2", null, false], "request_key": ["", "resumed", null, false], "result_at": ["", "", null, false], "attempts": ["", "0", null, false], "max_attempts": ["", "4", null, false], "base_wait_s": ["", "2", null, false], "approval": ["", "CHG-7", null, false]}, "snapshot": {"attempts": "0", "result_at": "", "run_id": "resumed.r2", "request_key": "resumed", "max_attempts": "4", "base_wait_s": "2", "approval": "CHG-7"}, "is_append": true, "result_bound": null, "journal_row_id": 29, "match_count": 1, "stop_texts": ["running", "superseded"]}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_recordings VALUES (4, '{"user": "operator-b", "recorded_at": 1788220620.0, "note": "", "changes": [{"key": "closed", "fact": "closed", "binding": {"run_id": "closed", "attempts": "1", "result_at": "2026-08-31T23:40:40.001000+00:00", "error": "TimeoutError: timed out"}, "row_count": 2, "edits": {"state": ["", "closed", null, false]}, "snapshot": {"run_id": "closed", "request_key": "closed", "max_attempts": "4", "base_wait_s": "2", "attempts": "1", "next_wait_s": "", "next_run_at": "", "state": "closed"}, "is_append": false, "result_bound": null, "journal_row_id": 30, "match_count": 1, "stop_texts": []}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_recordings VALUES (5, '{"user": "operator-a", "recorded_at": 1788220680.0, "note": "", "changes": [{"key": "undone", "fact": "yes", "binding": {"run_id": "undone", "attempts": "1", "result_at": "2026-08-31T23:40:41.001000+00:00", "error": "TimeoutError: timed out"}, "row_count": 2, "edits": {"applied": ["unknown", "yes", null, false], "checked_at": ["", "2026-09-01 08:58:00+09:00", null, false]}, "snapshot": {"run_id": "undone", "request_key": "undone", "max_attempts": "4", "base_wait_s": "2", "attempts": "1", "next_wait_s": "", "next_run_at": "", "state": "", "applied": "yes", "checked_at": "2026-09-01 08:58:00+09:00"}, "is_append": false, "result_bound": null, "journal_row_id": 31, "match_count": 1, "stop_texts": []}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_recordings VALUES (6, '{"undone_id": 5, "user": "operator-a", "recorded_at": 1788220740.0, "note": ""}');
INSERT INTO public.ledger_audit_recordings VALUES (7, '{"user": "operator-b", "recorded_at": 1788220800.0, "note": "", "changes": [{"key": "unknown", "fact": "", "binding": {"run_id": "unknown", "attempts": "1", "result_at": "2026-08-31T23:40:37.001000+00:00", "error": "TimeoutError: timed out"}, "row_count": 2, "edits": {"owner": ["", "Billing", null, false]}, "snapshot": {"run_id": "unknown", "request_key": "unknown", "max_attempts": "4", "base_wait_s": "2", "attempts": "1", "next_wait_s": "", "next_run_at": "", "state": "", "owner": "Billing"}, "is_append": false, "result_bound": null, "journal_row_id": 33, "match_count": 1, "stop_texts": []}], "skipped_lines": [], "added_columns": []}');
INSERT INTO public.ledger_audit_rows VALUES (1, 'done', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'done', 'done', NULL, '1', '4', NULL, NULL, '2', 'running', 'charge', NULL, NULL, '2026-08-31T23:40:00.000000+00:00', NULL, NULL, NULL, NULL, 'sha256:57f2e349e20190fe2d285f1e39bedf56861fe09f73d2a2f1939ee80611e6aed1', NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (2, 'done', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'done', 'done', '2026-08-31T23:40:01.000000+00:00', '1', '4', '429', 'no', '2', NULL, 'charge', 'throttled', '30', NULL, NULL, NULL, NULL, NULL, 'sha256:57f2e349e20190fe2d285f1e39bedf56861fe09f73d2a2f1939ee80611e6aed1', NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (3, 'done', 2, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'done', 'done', NULL, '1', '4', NULL, NULL, '2', 'retry', 'charge', NULL, NULL, NULL, NULL, '2026-08-31T23:40:31.000000+00:00', NULL, NULL, 'sha256:57f2e349e20190fe2d285f1e39bedf56861fe09f73d2a2f1939ee80611e6aed1', NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (4, 'done', 3, 30, 'd4dfca6d697f15fe', NULL, NULL, 'done', 'done', NULL, '2', '4', NULL, NULL, '2', 'running', 'charge', NULL, NULL, '2026-08-31T23:40:31.001000+00:00', NULL, NULL, NULL, NULL, 'sha256:57f2e349e20190fe2d285f1e39bedf56861fe09f73d2a2f1939ee80611e6aed1', NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (5, 'done', 4, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'done', 'done', '2026-08-31T23:40:32.001000+00:00', '2', '4', NULL, 'yes', '2', 'done', 'charge', NULL, NULL, NULL, NULL, NULL, NULL, 'PAY-1', 'sha256:57f2e349e20190fe2d285f1e39bedf56861fe09f73d2a2f1939ee80611e6aed1', NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (6, 'throttled', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'throttled', 'throttled', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:32.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (7, 'throttled', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'throttled', 'throttled', '2026-08-31T23:40:33.001000+00:00', '1', '4', '429', 'no', '2', NULL, NULL, 'throttled', '30', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (8, 'throttled', 2, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'throttled', 'throttled', NULL, '1', '4', NULL, NULL, '2', 'retry', NULL, NULL, NULL, NULL, NULL, '2026-08-31T23:41:03.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (9, 'denied', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'denied', 'denied', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:33.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (10, 'denied', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'denied', 'denied', '2026-08-31T23:40:34.001000+00:00', '1', '4', '403', 'no', '2', NULL, NULL, 'denied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (11, 'resumed', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'resumed', 'resumed', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:34.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (12, 'resumed', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'resumed', 'resumed', '2026-08-31T23:40:35.001000+00:00', '1', '4', '403', 'no', '2', NULL, NULL, 'denied', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (13, 'repeatable', 0, 30, '40f68781ce8aa1fd', NULL, NULL, 'repeatable', 'repeatable', NULL, '1', '4', NULL, NULL, '2', 'running', 'sync', NULL, NULL, '2026-08-31T23:40:35.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (14, 'repeatable', 1, NULL, '40f68781ce8aa1fd', NULL, NULL, 'repeatable', 'repeatable', '2026-08-31T23:40:36.001000+00:00', '1', '4', 'TimeoutError', 'unknown', '2', NULL, 'sync', 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (15, 'repeatable', 2, NULL, '40f68781ce8aa1fd', NULL, NULL, 'repeatable', 'repeatable', NULL, '1', '4', NULL, NULL, '2', 'retry', 'sync', NULL, NULL, NULL, NULL, '2026-08-31T23:40:38.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (16, 'unknown', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'unknown', 'unknown', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:36.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (17, 'unknown', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'unknown', 'unknown', '2026-08-31T23:40:37.001000+00:00', '1', '4', 'TimeoutError: timed out', 'unknown', '2', NULL, NULL, 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (18, 'verified-yes', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'verified-yes', 'verified-yes', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:37.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (19, 'verified-yes', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'verified-yes', 'verified-yes', '2026-08-31T23:40:38.001000+00:00', '1', '4', 'TimeoutError: timed out', 'unknown', '2', NULL, NULL, 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (20, 'verified-no', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'verified-no', 'verified-no', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:38.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (21, 'verified-no', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'verified-no', 'verified-no', '2026-08-31T23:40:39.001000+00:00', '1', '4', 'TimeoutError: timed out', 'unknown', '2', NULL, NULL, 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (22, 'closed', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'closed', 'closed', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:39.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (23, 'closed', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'closed', 'closed', '2026-08-31T23:40:40.001000+00:00', '1', '4', 'TimeoutError: timed out', 'unknown', '2', NULL, NULL, 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (24, 'undone', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'undone', 'undone', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:40.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (25, 'undone', 1, NULL, 'd4dfca6d697f15fe', NULL, NULL, 'undone', 'undone', '2026-08-31T23:40:41.001000+00:00', '1', '4', 'TimeoutError: timed out', 'unknown', '2', NULL, NULL, 'timeout', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (26, 'in-flight', 0, 30, 'd4dfca6d697f15fe', NULL, NULL, 'in-flight', 'in-flight', NULL, '1', '4', NULL, NULL, '2', 'running', NULL, NULL, NULL, '2026-08-31T23:40:41.001000+00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (27, 'verified-yes', 2, NULL, NULL, 'operator-a', NULL, 'verified-yes', 'verified-yes', NULL, '1', '4', NULL, 'yes', '2', NULL, NULL, NULL, NULL, NULL, '2026-09-01 08:54:00+09:00', NULL, NULL, 'PAY-2', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (28, 'verified-no', 2, NULL, NULL, 'operator-b', NULL, 'verified-no', 'verified-no', NULL, '1', '4', NULL, 'no', '2', NULL, NULL, NULL, NULL, NULL, '2026-09-01 08:55:00+09:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (29, 'resumed', 2, NULL, NULL, 'operator-a', NULL, 'resumed.r2', 'resumed', NULL, '0', '4', NULL, NULL, '2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'CHG-7');
INSERT INTO public.ledger_audit_rows VALUES (30, 'closed', 2, NULL, NULL, 'operator-b', NULL, 'closed', 'closed', NULL, '1', '4', NULL, NULL, '2', 'closed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (31, 'undone', 2, NULL, NULL, 'operator-a', NULL, 'undone', 'undone', NULL, '1', '4', NULL, 'yes', '2', NULL, NULL, NULL, NULL, NULL, '2026-09-01 08:58:00+09:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (32, 'undone', 3, NULL, NULL, 'operator-a', 31, NULL, 'undone', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.ledger_audit_rows VALUES (33, 'unknown', 2, NULL, NULL, 'operator-b', NULL, 'unknown', 'unknown', NULL, '1', '4', NULL, NULL, '2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'Billing', NULL, NULL);
INSERT INTO public.ledger_audit_settings VALUES ('schema_version', '1');
INSERT INTO public.ledger_audit_settings VALUES ('policy:d4dfca6d697f15fe', '{"names": ["short-loop"], "policy": {"backoff": {"assumed": false, "base_s": 2, "factor": 2}, "max_attempts": 4, "workflow": {}}}');
INSERT INTO public.ledger_audit_settings VALUES ('policy:40f68781ce8aa1fd', '{"names": ["short-loop", "dict"], "policy": {"backoff": {"assumed": false, "base_s": 2, "factor": 2}, "max_attempts": 4, "safe_to_repeat": true, "workflow": {}}}');
SELECT pg_catalog.setval('public.ledger_audit_recordings_id_seq', 7, true);
SELECT pg_catalog.setval('public.ledger_audit_rows_id_seq', 33, true);
ALTER TABLE ONLY public.ledger_audit_recordings
    ADD CONSTRAINT ledger_audit_recordings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_audit_rows
    ADD CONSTRAINT ledger_audit_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger_audit_rows
    ADD CONSTRAINT ledger_audit_rows_sequence UNIQUE (request_key, sequence);
ALTER TABLE ONLY public.ledger_audit_settings
    ADD CONSTRAINT ledger_audit_settings_pkey PRIMARY KEY (name);
CREATE INDEX ledger_audit_rows_key ON public.ledger_audit_rows USING btree (normalized_key);
