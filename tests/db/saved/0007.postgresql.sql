SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.answers (
    problem_id bigint NOT NULL,
    config jsonb,
    baseline jsonb,
    is_default boolean NOT NULL,
    confirmed boolean NOT NULL,
    median_ns double precision,
    default_ns double precision,
    speedup double precision,
    speedup_low double precision,
    speedup_high double precision,
    measured_at double precision NOT NULL,
    given_at double precision NOT NULL,
    trials integer NOT NULL,
    source text NOT NULL,
    libraries jsonb,
    compared jsonb,
    space_key text,
    set_aside boolean DEFAULT false NOT NULL,
    baseline_ns double precision
);
CREATE TABLE public.kernels (
    id bigint NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    entry text NOT NULL,
    bundle text NOT NULL,
    fixed_space boolean NOT NULL,
    shape_defaults jsonb NOT NULL,
    files jsonb,
    captured boolean DEFAULT false NOT NULL,
    family integer DEFAULT 0 NOT NULL,
    lineage integer DEFAULT 0 NOT NULL
);
CREATE TABLE public.problems (
    id bigint NOT NULL,
    kernel_id bigint NOT NULL,
    shape_key text NOT NULL,
    device text NOT NULL,
    toolchain text NOT NULL,
    timing text NOT NULL,
    kind text NOT NULL,
    arch text NOT NULL,
    flops double precision,
    stale_through bigint NOT NULL,
    shape jsonb NOT NULL,
    default_config jsonb,
    space jsonb,
    details jsonb,
    bytes double precision,
    checked_against text DEFAULT 'reference'::text NOT NULL,
    rivals jsonb
);
CREATE VIEW public.best_configs AS
 SELECT k.name AS kernel,
    k.version AS kernel_version,
    p.device,
    p.toolchain,
    p.timing,
    p.shape,
    x.config,
    x.is_default,
    x.confirmed,
    x.median_ns,
    x.default_ns,
    x.speedup,
    x.speedup_low,
    x.speedup_high,
    x.trials,
    x.source,
    to_timestamp(x.measured_at) AS measured_at,
    x.baseline_ns,
        CASE
            WHEN (p.timing <> 'imported'::text) THEN p.checked_against
            ELSE NULL::text
        END AS checked_against
   FROM ((public.answers x
     JOIN public.problems p ON ((p.id = x.problem_id)))
     JOIN public.kernels k ON ((k.id = p.kernel_id)));
CREATE TABLE public.bundle_files (
    bundle text NOT NULL,
    path text NOT NULL,
    "position" integer NOT NULL,
    content bytea NOT NULL
);
CREATE VIEW public.current_answers AS
 SELECT ranked.kernel,
    ranked.kernel_version,
    ranked.device,
    ranked.toolchain,
    ranked.timing,
    ranked.shape,
    ranked.config,
    ranked.is_default,
    ranked.confirmed,
    ranked.median_ns,
    ranked.default_ns,
    ranked.speedup,
    ranked.speedup_low,
    ranked.speedup_high,
    ranked.trials,
    ranked.source,
    to_timestamp(ranked.measured_at) AS measured_at,
    ranked.baseline_ns,
    ranked.checked_against
   FROM ( SELECT named.kernel,
            named.kernel_version,
            named.device,
            named.toolchain,
            named.timing,
            named.shape,
            named.config,
            named.is_default,
            named.confirmed,
            named.median_ns,
            named.default_ns,
            named.speedup,
            named.speedup_low,
            named.speedup_high,
            named.trials,
            named.source,
            named.measured_at,
            named.baseline_ns,
            named.checked_against,
            named.shape_key,
            named.problem_id,
            named.set_aside,
            named.given_at,
            named.entry,
            named.family,
            named.lineage,
            named.last_family,
            named.last_lineage,
            row_number() OVER (PARTITION BY named.kernel, named.shape_key, named.device,
                CASE
                    WHEN (named.entry = ''::text) THEN named.last_lineage
                    ELSE named.lineage
                END, named.timing ORDER BY named.confirmed DESC, (named.config IS NULL), (named.source <> 'measured'::text), (named.source <> 'imported'::text), named.set_aside, named.given_at DESC, named.problem_id DESC) AS in_mode,
            row_number() OVER (PARTITION BY named.kernel, named.shape_key, named.device,
                CASE
                    WHEN (named.entry = ''::text) THEN named.last_lineage
                    ELSE named.lineage
                END ORDER BY named.confirmed DESC, (named.config IS NULL), (named.source <> 'measured'::text), (named.source <> 'imported'::text), named.set_aside, named.given_at DESC, named.problem_id DESC) AS in_all,
            count(
                CASE
                    WHEN (named.timing = 'imported'::text) THEN 1
                    ELSE NULL::integer
                END) OVER (PARTITION BY named.kernel, named.shape_key, named.device,
                CASE
                    WHEN (named.entry = ''::text) THEN named.last_lineage
                    ELSE named.lineage
                END ORDER BY named.confirmed DESC, (named.config IS NULL), (named.source <> 'measured'::text), (named.source <> 'imported'::text), named.set_aside, named.given_at DESC, named.problem_id DESC) AS imports
           FROM ( SELECT k.name AS kernel,
                    k.version AS kernel_version,
                    p.device,
                    p.toolchain,
                    p.timing,
                    p.shape,
                    x.config,
                    x.is_default,
                    x.confirmed,
                    x.median_ns,
                    x.default_ns,
                    x.speedup,
                    x.speedup_low,
                    x.speedup_high,
                    x.trials,
                    x.source,
                    x.measured_at,
                    x.baseline_ns,
                        CASE
                            WHEN (p.timing <> 'imported'::text) THEN p.checked_against
                            ELSE NULL::text
                        END AS checked_against,
                    p.shape_key,
                    x.problem_id,
                    x.set_aside,
                    x.given_at,
                    k.entry,
                    k.family,
                    k.lineage,
                    first_value(k.family) OVER (PARTITION BY k.name, k.lineage ORDER BY (k.entry = ''::text), x.confirmed DESC, x.set_aside, x.given_at DESC, k.id DESC) AS last_family,
                    first_value(k.lineage) OVER (PARTITION BY k.name ORDER BY (k.entry = ''::text), x.confirmed DESC, x.set_aside, x.given_at DESC, k.id DESC) AS last_lineage
                   FROM ((public.answers x
                     JOIN public.problems p ON ((p.id = x.problem_id)))
                     JOIN public.kernels k ON ((k.id = p.kernel_id)))) named
          WHERE ((named.entry = ''::text) OR (named.family = named.last_family))) ranked
  WHERE ((ranked.in_all = 1) OR ((ranked.in_mode = 1) AND (ranked.imports = 0)));
CREATE TABLE public.earlier_answers (
    id bigint NOT NULL,
    problem_id bigint NOT NULL,
    answer jsonb,
    basis text NOT NULL,
    kept_at double precision NOT NULL
);
CREATE SEQUENCE public.earlier_answers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.earlier_answers_id_seq OWNED BY public.earlier_answers.id;
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    key text NOT NULL,
    kernel text NOT NULL,
    entry text NOT NULL,
    bundle text NOT NULL,
    strategy text NOT NULL,
    state text NOT NULL,
    message text NOT NULL,
    owner text NOT NULL,
    shared boolean NOT NULL,
    compiles boolean NOT NULL,
    total_trials integer,
    timeout_s double precision NOT NULL,
    time_s double precision,
    carried_s double precision NOT NULL,
    model_s double precision NOT NULL,
    owner_seen_at double precision NOT NULL,
    submitted_at double precision NOT NULL,
    started_at double precision,
    finished_at double precision,
    device_kinds jsonb NOT NULL,
    siblings jsonb,
    declined jsonb NOT NULL,
    target jsonb,
    request jsonb NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    libraries jsonb,
    installed jsonb,
    timing text DEFAULT ''::text NOT NULL,
    kernels jsonb,
    submitter text DEFAULT ''::text NOT NULL,
    label text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.tasks (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    problem_id bigint NOT NULL,
    state text NOT NULL,
    message text NOT NULL,
    verdict text NOT NULL,
    tried integer NOT NULL,
    reused integer NOT NULL,
    planned integer,
    rounds integer NOT NULL,
    quiet integer NOT NULL,
    space_size double precision,
    pruned_share double precision NOT NULL,
    spent_s double precision NOT NULL,
    best_ns double precision,
    default_ns double precision,
    weight double precision NOT NULL,
    gain double precision,
    best_config jsonb,
    baseline jsonb,
    described jsonb,
    stored_failures jsonb,
    kernel_index integer,
    twins integer DEFAULT 0 NOT NULL,
    stopped text DEFAULT ''::text NOT NULL
);
CREATE VIEW public.job_status AS
 SELECT j.id,
    j.kernel,
    j.submitter,
    j.label,
        CASE
            WHEN ((j.state = ANY (ARRAY['queued'::text, 'running'::text])) AND (NOT j.shared) AND (((EXTRACT(epoch FROM now()))::double precision - j.owner_seen_at) > (30)::double precision)) THEN 'interrupted'::text
            ELSE j.state
        END AS state,
    j.message,
    j.priority,
    j.strategy,
    j.timing,
    COALESCE((j.target ->> 'device'::text), ''::text) AS device,
    COALESCE((j.target ->> 'toolchain'::text), ''::text) AS toolchain,
    ( SELECT COALESCE(count(*), (0)::bigint) AS "coalesce"
           FROM public.tasks t
          WHERE (t.job_id = j.id)) AS shapes,
    ( SELECT COALESCE(count(
                CASE
                    WHEN (t.state = ANY (ARRAY['done'::text, 'failed'::text])) THEN 1
                    ELSE NULL::integer
                END), (0)::bigint) AS "coalesce"
           FROM public.tasks t
          WHERE (t.job_id = j.id)) AS shapes_done,
    ( SELECT COALESCE(sum(t.tried), (0)::bigint) AS "coalesce"
           FROM public.tasks t
          WHERE (t.job_id = j.id)) AS tried,
    ( SELECT COALESCE(sum(t.reused), (0)::bigint) AS "coalesce"
           FROM public.tasks t
          WHERE (t.job_id = j.id)) AS reused,
    to_timestamp(j.submitted_at) AS submitted_at,
    to_timestamp(j.started_at) AS started_at,
    to_timestamp(j.finished_at) AS finished_at
   FROM public.jobs j;
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE SEQUENCE public.kernels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.kernels_id_seq OWNED BY public.kernels.id;
CREATE TABLE public.measurements (
    id bigint NOT NULL,
    problem_id bigint NOT NULL,
    job_id bigint,
    trial_id bigint,
    phase text NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    "binary" text,
    twin_of bigint,
    median_ns double precision,
    paired_ns double precision,
    build_s double precision NOT NULL,
    check_s double precision NOT NULL,
    timing_s double precision NOT NULL,
    timeout_s double precision,
    measured_at double precision NOT NULL,
    config jsonb NOT NULL,
    reads jsonb,
    samples_ns jsonb NOT NULL,
    libraries jsonb,
    first_paired_ns double precision,
    CONSTRAINT failure_is_not_a_time CHECK ((((status = 'ok'::text) AND (median_ns IS NOT NULL) AND (median_ns > (0)::double precision) AND (median_ns < ('1000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000'::numeric)::double precision)) OR ((status <> 'ok'::text) AND (median_ns IS NULL))))
);
CREATE SEQUENCE public.measurements_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.measurements_id_seq OWNED BY public.measurements.id;
CREATE SEQUENCE public.problems_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.problems_id_seq OWNED BY public.problems.id;
CREATE TABLE public.replaced_imports (
    problem_id bigint NOT NULL,
    measured_at double precision NOT NULL
);
CREATE TABLE public.trials (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    task_id bigint,
    kind text NOT NULL,
    target_key text NOT NULL,
    state text NOT NULL,
    worker text,
    origin text,
    attempt integer NOT NULL,
    round integer,
    deadline double precision,
    reference_ns double precision,
    predicted_ns double precision,
    configs jsonb NOT NULL,
    reference jsonb,
    returns integer DEFAULT 0 NOT NULL,
    kernel_index integer,
    compiles boolean,
    expected_gain double precision
);
CREATE VIEW public.results AS
 SELECT x.id,
    k.name AS kernel,
    k.version AS kernel_version,
    p.device,
    p.toolchain,
    p.timing,
    p.shape,
    x.job_id AS job,
    x.config,
    x.phase,
    x.status,
    x.median_ns,
    x.paired_ns,
    x.message,
    x.samples_ns,
    x.build_s,
    x.check_s,
    x.timing_s,
    to_timestamp(x.measured_at) AS measured_at,
    x.libraries,
        CASE
            WHEN (p.timing <> 'imported'::text) THEN p.checked_against
            ELSE NULL::text
        END AS checked_against,
    ( SELECT t.worker
           FROM public.trials t
          WHERE (t.id = x.trial_id)) AS worker
   FROM ((public.measurements x
     JOIN public.problems p ON ((p.id = x.problem_id)))
     JOIN public.kernels k ON ((k.id = p.kernel_id)));
CREATE TABLE public.retracted (
    id bigint NOT NULL,
    problem_id bigint NOT NULL,
    job_id bigint,
    trial_id bigint,
    phase text NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    "binary" text,
    twin_of bigint,
    median_ns double precision,
    paired_ns double precision,
    build_s double precision NOT NULL,
    check_s double precision NOT NULL,
    timing_s double precision NOT NULL,
    timeout_s double precision,
    measured_at double precision NOT NULL,
    config jsonb NOT NULL,
    reads jsonb,
    samples_ns jsonb NOT NULL,
    libraries jsonb,
    first_paired_ns double precision
);
CREATE TABLE public.retractions (
    id bigint NOT NULL,
    key text NOT NULL,
    worker text NOT NULL,
    reason text NOT NULL,
    made_by text NOT NULL,
    undone_by text NOT NULL,
    job_id bigint,
    kernel_id bigint,
    results integer NOT NULL,
    since_at double precision,
    until_at double precision,
    made_at double precision NOT NULL,
    undone_at double precision
);
CREATE SEQUENCE public.retractions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.retractions_id_seq OWNED BY public.retractions.id;
CREATE SEQUENCE public.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tasks_id_seq OWNED BY public.tasks.id;
CREATE TABLE public.tilewright_version (
    version_num character varying(32) NOT NULL
);
CREATE SEQUENCE public.trials_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.trials_id_seq OWNED BY public.trials.id;
ALTER TABLE ONLY public.earlier_answers ALTER COLUMN id SET DEFAULT nextval('public.earlier_answers_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
ALTER TABLE ONLY public.kernels ALTER COLUMN id SET DEFAULT nextval('public.kernels_id_seq'::regclass);
ALTER TABLE ONLY public.measurements ALTER COLUMN id SET DEFAULT nextval('public.measurements_id_seq'::regclass);
ALTER TABLE ONLY public.problems ALTER COLUMN id SET DEFAULT nextval('public.problems_id_seq'::regclass);
ALTER TABLE ONLY public.retractions ALTER COLUMN id SET DEFAULT nextval('public.retractions_id_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN id SET DEFAULT nextval('public.tasks_id_seq'::regclass);
ALTER TABLE ONLY public.trials ALTER COLUMN id SET DEFAULT nextval('public.trials_id_seq'::regclass);
INSERT INTO public.answers VALUES (1, '{"x": 2}', '{"config": {"x": 2}, "edited": false, "speedup": 3.9999999999999973, "median_ns": 100.0, "runners_up": [{"x": 1}]}', false, true, 100, 400, 3.9999999999999973, 3.9999999999999973, 3.9999999999999973, 1798904702.719905, 1798904702.719908, 4, 'measured', '{}', '["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"]', 'c8e83ac314ed2e69', false, NULL);
INSERT INTO public.answers VALUES (2, '{"x": 2}', '{"config": {"x": 2}, "edited": false, "speedup": 3.9999999999999973, "median_ns": 100.0, "runners_up": [{"x": 1}]}', false, true, 200, 800, 4.000000000000001, 4.000000000000001, 4.000000000000001, 1798904702.781672, 1798904702.781675, 4, 'measured', '{}', '["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"]', '163f538a6ce590cf', false, NULL);
INSERT INTO public.bundle_files VALUES ('358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', 'fake.py', 0, '\x23206772c3b6c39f650a');
INSERT INTO public.bundle_files VALUES ('358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', 'a.bin', 1, '\x00ff27');
INSERT INTO public.earlier_answers VALUES (1, 1, '{"config": {"x": 2}, "source": "measured", "trials": 4, "speedup": 3.9999999999999973, "baseline": null, "compared": ["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"], "given_at": 1798904702.403372, "confirmed": true, "libraries": {}, "median_ns": 100.0, "set_aside": false, "space_key": "c8e83ac314ed2e69", "default_ns": 400.0, "is_default": false, "baseline_ns": null, "measured_at": 1798904702.403368, "speedup_low": 3.9999999999999973, "speedup_high": 3.9999999999999973}', '', 1798904702.718828);
INSERT INTO public.earlier_answers VALUES (2, 2, '{"config": {"x": 2}, "source": "measured", "trials": 4, "speedup": 3.9999999999999973, "baseline": null, "compared": ["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"], "given_at": 1798904702.532002, "confirmed": true, "libraries": {}, "median_ns": 100.0, "set_aside": false, "space_key": "163f538a6ce590cf", "default_ns": 400.0, "is_default": false, "baseline_ns": null, "measured_at": 1798904702.531999, "speedup_low": 3.9999999999999973, "speedup_high": 3.9999999999999973}', '', 1798904702.781129);
INSERT INTO public.jobs VALUES (2, 'e718f5629a4b0000', 'fake', 'fake', '358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', 'exhaustive', 'done', '', 'saved#0/1/0', true, false, NULL, 60, NULL, 0, 0, 1798904702.614211, 1798904702.614219, 1798904702.63721, 1798904702.789607, '["cpu"]', NULL, '{}', '{"arch": "", "kind": "cpu", "device": "Test CPU", "toolchain": "cc 1"}', '{"cold": false, "file": "", "seed": 0, "entry": "fake", "label": "", "model": "", "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "device": "Test CPU", "retune": false, "shapes": [{"m": 1}, {"m": 2}], "time_s": null, "timing": "wall", "trials": null, "kernels": [], "recheck": true, "weights": [], "priority": 0, "strategy": "exhaustive", "submitter": "", "timeout_s": 60.0, "auto_trials": false, "try_configs": [], "retry_failed": false, "total_trials": null}', 0, '{}', '{}', 'wall', NULL, '', '');
INSERT INTO public.jobs VALUES (3, '2c80cb23ecbf47eb', 'fake', 'fake', '358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', 'exhaustive', 'queued', '', '', true, false, NULL, 60, NULL, 0, 0, 1798904702.880751, 1798904702.880846, NULL, NULL, '[]', NULL, '{}', NULL, '{"cold": false, "file": "", "seed": 0, "entry": "fake", "label": "", "model": "", "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "device": "", "retune": false, "shapes": [{"m": 3}], "time_s": null, "timing": "", "trials": null, "kernels": [], "recheck": false, "weights": [], "priority": 0, "strategy": "exhaustive", "submitter": "", "timeout_s": 60.0, "auto_trials": false, "try_configs": [], "retry_failed": false, "total_trials": null}', 0, NULL, NULL, '', NULL, '', '');
INSERT INTO public.jobs VALUES (1, 'b9b29bfbe7543faf', 'fake', 'fake', '358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', 'exhaustive', 'done', '', 'saved#0/1/0', true, false, NULL, 60, NULL, 0, 0.0009741130052134395, 1798904702.097154, 1798904702.09724, 1798904702.169524, 1798904702.541373, '["cpu"]', NULL, '{}', '{"arch": "", "kind": "cpu", "device": "Test CPU", "toolchain": "cc 1"}', '{"cold": false, "file": "", "seed": 0, "entry": "fake", "label": "", "model": "", "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "device": "", "retune": false, "shapes": [{"m": 1}, {"m": 2}], "time_s": null, "timing": "", "trials": null, "kernels": [], "recheck": false, "weights": [], "priority": 0, "strategy": "exhaustive", "submitter": "", "timeout_s": 60.0, "auto_trials": false, "try_configs": [], "retry_failed": false, "total_trials": null}', 0, '{}', '{}', '', NULL, '', '');
INSERT INTO public.kernels VALUES (1, 'fake', 'v1', 'fake', '358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b', true, '{}', NULL, false, 0, 0);
INSERT INTO public.measurements VALUES (1, 1, 1, 2, 'search', 'ok', '', NULL, NULL, 400, 400, 0, 0, 0, 60, 1798904702.277245, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (2, 1, 1, 3, 'search', 'ok', '', NULL, NULL, 300, 300.00000000000006, 0, 0, 0, 60, 1798904702.323122, '{"x": 1}', NULL, '[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (3, 1, 1, 3, 'reference', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.323474, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (4, 1, 1, 4, 'search', 'ok', '', NULL, NULL, 100, 100.00000000000007, 0, 0, 0, 60, 1798904702.335423, '{"x": 2}', NULL, '[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (5, 1, 1, 4, 'reference', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.338127, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (6, 1, 1, 5, 'search', 'crash', 'It crashed.', NULL, NULL, NULL, NULL, 0, 0, 0, 60, 1798904702.348953, '{"x": 3}', NULL, '[]', '{}', NULL);
INSERT INTO public.measurements VALUES (7, 1, 1, 6, 'confirm', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.392854, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (8, 1, 1, 6, 'confirm', 'ok', '', NULL, NULL, 100, NULL, 0, 0, 0, 60, 1798904702.39509, '{"x": 2}', NULL, '[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (9, 1, 1, 6, 'confirm', 'ok', '', NULL, NULL, 300, NULL, 0, 0, 0, 60, 1798904702.395212, '{"x": 1}', NULL, '[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (10, 2, 1, 7, 'search', 'ok', '', NULL, NULL, 400, 400, 0, 0, 0, 60, 1798904702.440046, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (11, 2, 1, 8, 'search', 'ok', '', NULL, NULL, 300, 300.00000000000006, 0, 0, 0, 60, 1798904702.466802, '{"x": 1}', NULL, '[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (12, 2, 1, 8, 'reference', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.466953, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (13, 2, 1, 9, 'search', 'ok', '', NULL, NULL, 100, 100.00000000000007, 0, 0, 0, 60, 1798904702.479861, '{"x": 2}', NULL, '[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (14, 2, 1, 9, 'reference', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.479995, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (15, 2, 1, 10, 'search', 'crash', 'It crashed.', NULL, NULL, NULL, NULL, 0, 0, 0, 60, 1798904702.489297, '{"x": 3}', NULL, '[]', '{}', NULL);
INSERT INTO public.measurements VALUES (16, 2, 1, 11, 'confirm', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.530265, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (17, 2, 1, 11, 'confirm', 'ok', '', NULL, NULL, 100, NULL, 0, 0, 0, 60, 1798904702.530419, '{"x": 2}', NULL, '[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (18, 2, 1, 11, 'confirm', 'ok', '', NULL, NULL, 300, NULL, 0, 0, 0, 60, 1798904702.530487, '{"x": 1}', NULL, '[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (19, 1, 2, 13, 'confirm', 'ok', '', NULL, NULL, 400, NULL, 0, 0, 0, 60, 1798904702.712788, '{"x": 0}', NULL, '[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (20, 1, 2, 13, 'confirm', 'ok', '', NULL, NULL, 100, NULL, 0, 0, 0, 60, 1798904702.713056, '{"x": 2}', NULL, '[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (21, 1, 2, 13, 'confirm', 'ok', '', NULL, NULL, 300, NULL, 0, 0, 0, 60, 1798904702.713238, '{"x": 1}', NULL, '[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (22, 2, 2, 14, 'confirm', 'ok', '', NULL, NULL, 800, NULL, 0, 0, 0, 60, 1798904702.778952, '{"x": 0}', NULL, '[800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (23, 2, 2, 14, 'confirm', 'ok', '', NULL, NULL, 200, NULL, 0, 0, 0, 60, 1798904702.779448, '{"x": 2}', NULL, '[200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0]', '{}', NULL);
INSERT INTO public.measurements VALUES (24, 2, 2, 14, 'confirm', 'ok', '', NULL, NULL, 600, NULL, 0, 0, 0, 60, 1798904702.779521, '{"x": 1}', NULL, '[600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0]', '{}', NULL);
INSERT INTO public.problems VALUES (1, 1, 'bc63c11b44d5eb79', 'Test CPU', 'cc 1', 'wall', 'cpu', '', NULL, 0, '{"m": 1}', '{"x": 0}', '{"shape": {"m": 1}, "conditions": [], "parameters": [{"name": "x", "values": [0, 1, 2, 3]}], "constraints": []}', NULL, NULL, 'reference', NULL);
INSERT INTO public.problems VALUES (2, 1, '2a036b7d9ecae050', 'Test CPU', 'cc 1', 'wall', 'cpu', '', NULL, 18, '{"m": 2}', '{"x": 0}', '{"shape": {"m": 2}, "conditions": [], "parameters": [{"name": "x", "values": [0, 1, 2, 3]}], "constraints": []}', NULL, NULL, 'reference', NULL);
INSERT INTO public.tasks VALUES (1, 1, 1, 'done', '', '', 4, 0, 4, 1, 0, 4, 0, 0, 100, 400, 1, NULL, '{"x": 2}', NULL, NULL, NULL, NULL, 0, '');
INSERT INTO public.tasks VALUES (2, 1, 2, 'done', '', '', 4, 0, 4, 1, 0, 4, 0, 0, 100, 400, 1, NULL, '{"x": 2}', NULL, NULL, NULL, NULL, 0, '');
INSERT INTO public.tasks VALUES (3, 2, 1, 'done', '', 'good', 4, 4, NULL, 0, 0, 4, 0, 0, 100, 400, 1, NULL, '{"x": 2}', '{"config": {"x": 2}, "edited": false, "speedup": 3.9999999999999973, "median_ns": 100.0, "runners_up": [{"x": 1}]}', NULL, NULL, NULL, 0, '');
INSERT INTO public.tasks VALUES (4, 2, 2, 'done', 'The winner takes 2.00x as long as it did. The old winner: x=2.', 'regressed', 4, 4, NULL, 0, 0, 4, 0, 0, 200, 800, 1, NULL, '{"x": 2}', '{"config": {"x": 2}, "edited": false, "speedup": 3.9999999999999973, "median_ns": 100.0, "runners_up": [{"x": 1}]}', NULL, NULL, NULL, 0, '');
INSERT INTO public.tilewright_version VALUES ('0007');
INSERT INTO public.trials VALUES (1, 1, NULL, 'describe', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.154491, NULL, NULL, '[]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (2, 1, 1, 'search', '12d81b2dc2c14da2', 'done', 'w', 'default', 1, NULL, 1798904718.271623, NULL, NULL, '[{"x": 0}]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (3, 1, 1, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.31543, 400, NULL, '[{"x": 1}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (4, 1, 1, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.332384, 400, NULL, '[{"x": 2}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (5, 1, 1, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.344322, 400, NULL, '[{"x": 3}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (6, 1, 1, 'confirm', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.381194, NULL, NULL, '[{"x": 0}, {"x": 2}, {"x": 1}]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (7, 1, 2, 'search', '12d81b2dc2c14da2', 'done', 'w', 'default', 1, NULL, 1798904718.436362, NULL, NULL, '[{"x": 0}]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (8, 1, 2, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.464103, 400, NULL, '[{"x": 1}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (9, 1, 2, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.473318, 400, NULL, '[{"x": 2}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (10, 1, 2, 'search', '12d81b2dc2c14da2', 'done', 'w', 'exhaustive', 1, 1, 1798904718.486614, 400, NULL, '[{"x": 3}]', '{"x": 0}', 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (11, 1, 2, 'confirm', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.515727, NULL, NULL, '[{"x": 0}, {"x": 2}, {"x": 1}]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (12, 2, NULL, 'describe', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.627741, NULL, NULL, '[]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (13, 2, 3, 'confirm', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.704111, NULL, NULL, '[{"x": 0}, {"x": 2}, {"x": 1}]', NULL, 0, NULL, NULL, NULL);
INSERT INTO public.trials VALUES (14, 2, 4, 'confirm', '12d81b2dc2c14da2', 'done', 'w', NULL, 1, NULL, 1798904718.767257, NULL, NULL, '[{"x": 0}, {"x": 2}, {"x": 1}]', NULL, 0, NULL, NULL, NULL);
SELECT pg_catalog.setval('public.earlier_answers_id_seq', 2, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 3, true);
SELECT pg_catalog.setval('public.kernels_id_seq', 2, true);
SELECT pg_catalog.setval('public.measurements_id_seq', 24, true);
SELECT pg_catalog.setval('public.problems_id_seq', 4, true);
SELECT pg_catalog.setval('public.retractions_id_seq', 1, false);
SELECT pg_catalog.setval('public.tasks_id_seq', 4, true);
SELECT pg_catalog.setval('public.trials_id_seq', 14, true);
ALTER TABLE ONLY public.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (problem_id);
ALTER TABLE ONLY public.bundle_files
    ADD CONSTRAINT bundle_files_pkey PRIMARY KEY (bundle, "position");
ALTER TABLE ONLY public.earlier_answers
    ADD CONSTRAINT earlier_answers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.kernels
    ADD CONSTRAINT kernels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.measurements
    ADD CONSTRAINT measurements_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.problems
    ADD CONSTRAINT problems_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.replaced_imports
    ADD CONSTRAINT replaced_imports_pkey PRIMARY KEY (problem_id, measured_at);
ALTER TABLE ONLY public.retracted
    ADD CONSTRAINT retracted_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.retractions
    ADD CONSTRAINT retractions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tilewright_version
    ADD CONSTRAINT tilewright_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_pkey PRIMARY KEY (id);
CREATE INDEX earlier_answers_by_problem ON public.earlier_answers USING btree (problem_id);
CREATE INDEX jobs_by_key ON public.jobs USING btree (key);
CREATE INDEX jobs_by_state ON public.jobs USING btree (state);
CREATE UNIQUE INDEX kernels_identity ON public.kernels USING btree (name, version);
CREATE INDEX measurements_by_job ON public.measurements USING btree (job_id, status);
CREATE INDEX measurements_by_problem ON public.measurements USING btree (problem_id, phase);
CREATE INDEX measurements_in_order ON public.measurements USING btree (problem_id, id);
CREATE UNIQUE INDEX problems_identity ON public.problems USING btree (kernel_id, shape_key, device, toolchain, timing);
CREATE INDEX retracted_by_problem ON public.retracted USING btree (problem_id);
CREATE UNIQUE INDEX retractions_identity ON public.retractions USING btree (key);
CREATE INDEX tasks_by_job ON public.tasks USING btree (job_id, state);
CREATE INDEX tasks_by_problem ON public.tasks USING btree (problem_id);
CREATE INDEX trials_by_job ON public.trials USING btree (job_id, state);
CREATE INDEX trials_by_state ON public.trials USING btree (state, target_key);
ALTER TABLE ONLY public.answers
    ADD CONSTRAINT answers_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.earlier_answers
    ADD CONSTRAINT earlier_answers_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.measurements
    ADD CONSTRAINT measurements_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.measurements
    ADD CONSTRAINT measurements_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.measurements
    ADD CONSTRAINT measurements_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(id);
ALTER TABLE ONLY public.problems
    ADD CONSTRAINT problems_kernel_id_fkey FOREIGN KEY (kernel_id) REFERENCES public.kernels(id);
ALTER TABLE ONLY public.replaced_imports
    ADD CONSTRAINT replaced_imports_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.retracted
    ADD CONSTRAINT retracted_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.retracted
    ADD CONSTRAINT retracted_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.retracted
    ADD CONSTRAINT retracted_trial_id_fkey FOREIGN KEY (trial_id) REFERENCES public.trials(id);
ALTER TABLE ONLY public.retractions
    ADD CONSTRAINT retractions_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.retractions
    ADD CONSTRAINT retractions_kernel_id_fkey FOREIGN KEY (kernel_id) REFERENCES public.kernels(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_problem_id_fkey FOREIGN KEY (problem_id) REFERENCES public.problems(id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
