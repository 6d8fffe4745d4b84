BEGIN TRANSACTION;
CREATE TABLE answers (
	problem_id INTEGER NOT NULL, 
	config TEXT, 
	baseline TEXT, 
	is_default BOOLEAN NOT NULL, 
	confirmed BOOLEAN NOT NULL, 
	median_ns DOUBLE, 
	default_ns DOUBLE, 
	speedup DOUBLE, 
	speedup_low DOUBLE, 
	speedup_high DOUBLE, 
	measured_at DOUBLE NOT NULL, 
	given_at DOUBLE NOT NULL, 
	trials INTEGER NOT NULL, 
	source TEXT NOT NULL, libraries TEXT, compared TEXT, space_key TEXT, set_aside BOOLEAN DEFAULT 0 NOT NULL, baseline_ns DOUBLE, 
	PRIMARY KEY (problem_id), 
	FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "answers" VALUES(1,'{"x": 2}','{"config": {"x": 2}, "edited": false, "median_ns": 100.0, "runners_up": [{"x": 1}], "speedup": 3.9999999999999973}',0,1,100.0,400.0,3.99999999999999733546e+00,3.99999999999999733546e+00,3.99999999999999733546e+00,1.79890470023500180247e+09,1.79890470023500180247e+09,4,'measured','{}','["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"]','c8e83ac314ed2e69',0,NULL);
INSERT INTO "answers" VALUES(2,'{"x": 2}','{"config": {"x": 2}, "edited": false, "median_ns": 100.0, "runners_up": [{"x": 1}], "speedup": 3.9999999999999973}',0,1,200.0,800.0,4.00000000000000088817e+00,4.00000000000000088817e+00,4.00000000000000088817e+00,1.79890470028698301312e+09,1.79890470028698301312e+09,4,'measured','{}','["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"]','163f538a6ce590cf',0,NULL);
CREATE TABLE bundle_files (
	bundle TEXT NOT NULL, 
	path TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (bundle, position)
);
INSERT INTO "bundle_files" VALUES('358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b','fake.py',0,X'23206772C3B6C39F650A');
INSERT INTO "bundle_files" VALUES('358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b','a.bin',1,X'00FF27');
CREATE TABLE earlier_answers (
	id INTEGER NOT NULL, 
	problem_id INTEGER NOT NULL, 
	answer TEXT, 
	basis TEXT NOT NULL, 
	kept_at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "earlier_answers" VALUES(1,1,'{"baseline": null, "baseline_ns": null, "compared": ["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"], "config": {"x": 2}, "confirmed": true, "default_ns": 400.0, "given_at": 1798904700.0, "is_default": false, "libraries": {}, "measured_at": 1798904700.0, "median_ns": 100.0, "set_aside": false, "source": "measured", "space_key": "c8e83ac314ed2e69", "speedup": 3.9999999999999973, "speedup_high": 3.9999999999999973, "speedup_low": 3.9999999999999973, "trials": 4}','',1.79890470023500180247e+09);
INSERT INTO "earlier_answers" VALUES(2,2,'{"baseline": null, "baseline_ns": null, "compared": ["24f572600e150d32", "3afadb0651ab3775", "613fe5aa65343dbb"], "config": {"x": 2}, "confirmed": true, "default_ns": 400.0, "given_at": 1798904700.0920131, "is_default": false, "libraries": {}, "measured_at": 1798904700.0920131, "median_ns": 100.0, "set_aside": false, "source": "measured", "space_key": "163f538a6ce590cf", "speedup": 3.9999999999999973, "speedup_high": 3.9999999999999973, "speedup_low": 3.9999999999999973, "trials": 4}','',1.79890470028199410436e+09);
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	kernel TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	bundle TEXT NOT NULL, 
	strategy TEXT NOT NULL, 
	state TEXT NOT NULL, 
	message TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	shared BOOLEAN NOT NULL, 
	compiles BOOLEAN NOT NULL, 
	total_trials INTEGER, 
	timeout_s DOUBLE NOT NULL, 
	time_s DOUBLE, 
	carried_s DOUBLE NOT NULL, 
	model_s DOUBLE NOT NULL, 
	owner_seen_at DOUBLE NOT NULL, 
	submitted_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	device_kinds TEXT NOT NULL, 
	siblings TEXT, 
	declined TEXT NOT NULL, 
	target TEXT, 
	request TEXT NOT NULL, priority INTEGER DEFAULT '0' NOT NULL, libraries TEXT, installed TEXT, timing TEXT DEFAULT '' NOT NULL, kernels TEXT, submitter TEXT DEFAULT '' NOT NULL, label TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES(1,'b9b29bfbe7543faf','fake','fake','358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b','exhaustive','done','','saved#0/1/0',1,0,NULL,60.0,NULL,0.0,3.03597300808178260922e-03,1798904699.786,1798904699.786,1.79890469985998868946e+09,1.79890470010098505026e+09,'["cpu"]',NULL,'{}','{"arch": "", "device": "Test CPU", "kind": "cpu", "toolchain": "cc 1"}','{"auto_trials": false, "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "cold": false, "device": "", "entry": "fake", "file": "", "kernels": [], "label": "", "model": "", "priority": 0, "recheck": false, "retry_failed": false, "retune": false, "seed": 0, "shapes": [{"m": 1}, {"m": 2}], "strategy": "exhaustive", "submitter": "", "time_s": null, "timeout_s": 60.0, "timing": "", "total_trials": null, "trials": null, "try_configs": [], "weights": []}',0,'{}','{}','',NULL,'','');
INSERT INTO "jobs" VALUES(2,'e718f5629a4b0000','fake','fake','358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b','exhaustive','done','','saved#0/1/0',1,0,NULL,60.0,NULL,0.0,0.0,1.7989047002920122147e+09,1.79890470013900542257e+09,1.79890470016499614712e+09,1.79890470030400156974e+09,'["cpu"]',NULL,'{}','{"arch": "", "device": "Test CPU", "kind": "cpu", "toolchain": "cc 1"}','{"auto_trials": false, "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "cold": false, "device": "Test CPU", "entry": "fake", "file": "", "kernels": [], "label": "", "model": "", "priority": 0, "recheck": true, "retry_failed": false, "retune": false, "seed": 0, "shapes": [{"m": 1}, {"m": 2}], "strategy": "exhaustive", "submitter": "", "time_s": null, "timeout_s": 60.0, "timing": "wall", "total_trials": null, "trials": null, "try_configs": [], "weights": []}',0,'{}','{}','wall',NULL,'','');
INSERT INTO "jobs" VALUES(3,'2c80cb23ecbf47eb','fake','fake','358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b','exhaustive','queued','','',1,0,NULL,60.0,NULL,0.0,0.0,1.79890470036101198197e+09,1.79890470036101198197e+09,NULL,NULL,'[]',NULL,'{}',NULL,'{"auto_trials": false, "bundle": "358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b", "cold": false, "device": "", "entry": "fake", "file": "", "kernels": [], "label": "", "model": "", "priority": 0, "recheck": false, "retry_failed": false, "retune": false, "seed": 0, "shapes": [{"m": 3}], "strategy": "exhaustive", "submitter": "", "time_s": null, "timeout_s": 60.0, "timing": "", "total_trials": null, "trials": null, "try_configs": [], "weights": []}',0,NULL,NULL,'',NULL,'','');
CREATE TABLE kernels (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	bundle TEXT NOT NULL, 
	fixed_space BOOLEAN NOT NULL, 
	shape_defaults TEXT NOT NULL, files TEXT, captured BOOLEAN DEFAULT 0 NOT NULL, family INTEGER DEFAULT '0' NOT NULL, lineage INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "kernels" VALUES(1,'fake','v1','fake','358790e4d31618bd0b13eb7580289a981b6d85495039732355d7552cce37bd5b',1,'{}',NULL,0,0,0);
CREATE TABLE measurements (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	problem_id INTEGER NOT NULL, 
	job_id INTEGER, 
	trial_id INTEGER, 
	phase TEXT NOT NULL, 
	status TEXT NOT NULL, 
	message TEXT NOT NULL, 
	binary TEXT, 
	twin_of INTEGER, 
	median_ns DOUBLE, 
	paired_ns DOUBLE, 
	build_s DOUBLE NOT NULL, 
	check_s DOUBLE NOT NULL, 
	timing_s DOUBLE NOT NULL, 
	timeout_s DOUBLE, 
	measured_at DOUBLE NOT NULL, 
	config TEXT NOT NULL, 
	reads TEXT, 
	samples_ns TEXT NOT NULL, 
	libraries TEXT, first_paired_ns DOUBLE, 
	CONSTRAINT failure_is_not_a_time CHECK ((status = 'ok' AND median_ns IS NOT NULL AND median_ns > 0 AND median_ns < 1e300) OR (status <> 'ok' AND median_ns IS NULL)), 
	FOREIGN KEY(problem_id) REFERENCES problems (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id), 
	FOREIGN KEY(trial_id) REFERENCES trials (id)
);
INSERT INTO "measurements" VALUES(1,1,1,2,'search','ok','',NULL,NULL,400.0,400.0,0.0,0.0,0.0,60.0,1.79890469990999841694e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(2,1,1,3,'search','ok','',NULL,NULL,300.0,3.00000000000000056833e+02,0.0,0.0,0.0,60.0,1.79890469994101810449e+09,'{"x": 1}',NULL,'[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]','{}',NULL);
INSERT INTO "measurements" VALUES(3,1,1,3,'reference','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890469994101810449e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(4,1,1,4,'search','ok','',NULL,NULL,100.0,1.00000000000000071058e+02,0.0,0.0,0.0,60.0,1.79890469994801878925e+09,'{"x": 2}',NULL,'[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]','{}',NULL);
INSERT INTO "measurements" VALUES(5,1,1,4,'reference','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890469994801878925e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(6,1,1,5,'search','crash','It crashed.',NULL,NULL,NULL,NULL,0.0,0.0,0.0,60.0,1.79890469996298551559e+09,'{"x": 3}',NULL,'[]','{}',NULL);
INSERT INTO "measurements" VALUES(7,1,1,6,'confirm','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890469999698257444e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(8,1,1,6,'confirm','ok','',NULL,NULL,100.0,NULL,0.0,0.0,0.0,60.0,1.79890469999698257444e+09,'{"x": 2}',NULL,'[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]','{}',NULL);
INSERT INTO "measurements" VALUES(9,1,1,6,'confirm','ok','',NULL,NULL,300.0,NULL,0.0,0.0,0.0,60.0,1.79890469999698257444e+09,'{"x": 1}',NULL,'[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]','{}',NULL);
INSERT INTO "measurements" VALUES(10,2,1,7,'search','ok','',NULL,NULL,400.0,400.0,0.0,0.0,0.0,60.0,1.7989047000249848365e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(11,2,1,8,'search','ok','',NULL,NULL,300.0,3.00000000000000056833e+02,0.0,0.0,0.0,60.0,1.79890470004401493075e+09,'{"x": 1}',NULL,'[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]','{}',NULL);
INSERT INTO "measurements" VALUES(12,2,1,8,'reference','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890470004401493075e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(13,2,1,9,'search','ok','',NULL,NULL,100.0,1.00000000000000071058e+02,0.0,0.0,0.0,60.0,1.79890470005600452418e+09,'{"x": 2}',NULL,'[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]','{}',NULL);
INSERT INTO "measurements" VALUES(14,2,1,9,'reference','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890470005600452418e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(15,2,1,10,'search','crash','It crashed.',NULL,NULL,NULL,NULL,0.0,0.0,0.0,60.0,1.7989047000669882298e+09,'{"x": 3}',NULL,'[]','{}',NULL);
INSERT INTO "measurements" VALUES(16,2,1,11,'confirm','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890470009100723264e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(17,2,1,11,'confirm','ok','',NULL,NULL,100.0,NULL,0.0,0.0,0.0,60.0,1.79890470009100723264e+09,'{"x": 2}',NULL,'[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]','{}',NULL);
INSERT INTO "measurements" VALUES(18,2,1,11,'confirm','ok','',NULL,NULL,300.0,NULL,0.0,0.0,0.0,60.0,1.79890470009100723264e+09,'{"x": 1}',NULL,'[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]','{}',NULL);
INSERT INTO "measurements" VALUES(19,1,2,13,'confirm','ok','',NULL,NULL,400.0,NULL,0.0,0.0,0.0,60.0,1.79890470022598958016e+09,'{"x": 0}',NULL,'[400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0, 400.0]','{}',NULL);
INSERT INTO "measurements" VALUES(20,1,2,13,'confirm','ok','',NULL,NULL,100.0,NULL,0.0,0.0,0.0,60.0,1.79890470022598958016e+09,'{"x": 2}',NULL,'[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0]','{}',NULL);
INSERT INTO "measurements" VALUES(21,1,2,13,'confirm','ok','',NULL,NULL,300.0,NULL,0.0,0.0,0.0,60.0,1.79890470022598958016e+09,'{"x": 1}',NULL,'[300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0, 300.0]','{}',NULL);
INSERT INTO "measurements" VALUES(22,2,2,14,'confirm','ok','',NULL,NULL,800.0,NULL,0.0,0.0,0.0,60.0,1.79890470028199410436e+09,'{"x": 0}',NULL,'[800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0, 800.0]','{}',NULL);
INSERT INTO "measurements" VALUES(23,2,2,14,'confirm','ok','',NULL,NULL,200.0,NULL,0.0,0.0,0.0,60.0,1.79890470028199410436e+09,'{"x": 2}',NULL,'[200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0]','{}',NULL);
INSERT INTO "measurements" VALUES(24,2,2,14,'confirm','ok','',NULL,NULL,600.0,NULL,0.0,0.0,0.0,60.0,1.79890470028199410436e+09,'{"x": 1}',NULL,'[600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0, 600.0]','{}',NULL);
CREATE TABLE problems (
	id INTEGER NOT NULL, 
	kernel_id INTEGER NOT NULL, 
	shape_key TEXT NOT NULL, 
	device TEXT NOT NULL, 
	toolchain TEXT NOT NULL, 
	timing TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	arch TEXT NOT NULL, 
	flops DOUBLE, 
	stale_through INTEGER NOT NULL, 
	shape TEXT NOT NULL, 
	default_config TEXT, 
	space TEXT, details TEXT, bytes DOUBLE, checked_against TEXT DEFAULT 'reference' NOT NULL, rivals TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(kernel_id) REFERENCES kernels (id)
);
INSERT INTO "problems" VALUES(1,1,'bc63c11b44d5eb79','Test CPU','cc 1','wall','cpu','',NULL,0,'{"m": 1}','{"x": 0}','{"conditions": [], "constraints": [], "parameters": [{"name": "x", "values": [0, 1, 2, 3]}], "shape": {"m": 1}}',NULL,NULL,'reference',NULL);
INSERT INTO "problems" VALUES(2,1,'2a036b7d9ecae050','Test CPU','cc 1','wall','cpu','',NULL,18,'{"m": 2}','{"x": 0}','{"conditions": [], "constraints": [], "parameters": [{"name": "x", "values": [0, 1, 2, 3]}], "shape": {"m": 2}}',NULL,NULL,'reference',NULL);
CREATE TABLE replaced_imports (
	problem_id INTEGER NOT NULL, 
	measured_at DOUBLE NOT NULL, 
	PRIMARY KEY (problem_id, measured_at), 
	FOREIGN KEY(problem_id) REFERENCES problems (id)
);
CREATE TABLE retracted (
	id INTEGER NOT NULL, 
	problem_id INTEGER NOT NULL, 
	job_id INTEGER, 
	trial_id INTEGER, 
	phase TEXT NOT NULL, 
	status TEXT NOT NULL, 
	message TEXT NOT NULL, 
	binary TEXT, 
	twin_of INTEGER, 
	median_ns DOUBLE, 
	paired_ns DOUBLE, 
	build_s DOUBLE NOT NULL, 
	check_s DOUBLE NOT NULL, 
	timing_s DOUBLE NOT NULL, 
	timeout_s DOUBLE, 
	measured_at DOUBLE NOT NULL, 
	config TEXT NOT NULL, 
	reads TEXT, 
	samples_ns TEXT NOT NULL, 
	libraries TEXT, 
	first_paired_ns DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(problem_id) REFERENCES problems (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id), 
	FOREIGN KEY(trial_id) REFERENCES trials (id)
);
CREATE TABLE retractions (
	id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	worker TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	made_by TEXT NOT NULL, 
	undone_by TEXT NOT NULL, 
	job_id INTEGER, 
	kernel_id INTEGER, 
	results INTEGER NOT NULL, 
	since_at DOUBLE, 
	until_at DOUBLE, 
	made_at DOUBLE NOT NULL, 
	undone_at DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id), 
	FOREIGN KEY(kernel_id) REFERENCES kernels (id)
);
CREATE TABLE tasks (
	id INTEGER NOT NULL, 
	job_id INTEGER NOT NULL, 
	problem_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	message TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	tried INTEGER NOT NULL, 
	reused INTEGER NOT NULL, 
	planned INTEGER, 
	rounds INTEGER NOT NULL, 
	quiet INTEGER NOT NULL, 
	space_size DOUBLE, 
	pruned_share DOUBLE NOT NULL, 
	spent_s DOUBLE NOT NULL, 
	best_ns DOUBLE, 
	default_ns DOUBLE, 
	weight DOUBLE NOT NULL, 
	gain DOUBLE, 
	best_config TEXT, 
	baseline TEXT, described TEXT, stored_failures TEXT, kernel_index INTEGER, twins INTEGER DEFAULT '0' NOT NULL, stopped TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id), 
	FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "tasks" VALUES(1,1,1,'done','','',4,0,4,1,0,4.0,0.0,0.0,100.0,400.0,1.0,NULL,'{"x": 2}',NULL,NULL,NULL,NULL,0,'');
INSERT INTO "tasks" VALUES(2,1,2,'done','','',4,0,4,1,0,4.0,0.0,0.0,100.0,400.0,1.0,NULL,'{"x": 2}',NULL,NULL,NULL,NULL,0,'');
INSERT INTO "tasks" VALUES(3,2,1,'done','','good',4,4,NULL,0,0,4.0,0.0,0.0,100.0,400.0,1.0,NULL,'{"x": 2}','{"config": {"x": 2}, "edited": false, "median_ns": 100.0, "runners_up": [{"x": 1}], "speedup": 3.9999999999999973}',NULL,NULL,NULL,0,'');
INSERT INTO "tasks" VALUES(4,2,2,'done','The winner takes 2.00x as long as it did. The old winner: x=2.','regressed',4,4,NULL,0,0,4.0,0.0,0.0,200.0,800.0,1.0,NULL,'{"x": 2}','{"config": {"x": 2}, "edited": false, "median_ns": 100.0, "runners_up": [{"x": 1}], "speedup": 3.9999999999999973}',NULL,NULL,NULL,0,'');
CREATE TABLE tilewright_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tilewright_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tilewright_version" VALUES('0007');
CREATE TABLE trials (
	id INTEGER NOT NULL, 
	job_id INTEGER NOT NULL, 
	task_id INTEGER, 
	kind TEXT NOT NULL, 
	target_key TEXT NOT NULL, 
	state TEXT NOT NULL, 
	worker TEXT, 
	origin TEXT, 
	attempt INTEGER NOT NULL, 
	round INTEGER, 
	deadline DOUBLE, 
	reference_ns DOUBLE, 
	predicted_ns DOUBLE, 
	configs TEXT NOT NULL, 
	reference TEXT, returns INTEGER DEFAULT '0' NOT NULL, kernel_index INTEGER, compiles BOOLEAN, expected_gain DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
INSERT INTO "trials" VALUES(1,1,NULL,'describe','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471584200453756e+09,NULL,NULL,'[]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(2,1,1,'search','12d81b2dc2c14da2','done','w','default',1,NULL,1.79890471590500950816e+09,NULL,NULL,'[{"x": 0}]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(3,1,1,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471593800067903e+09,400.0,NULL,'[{"x": 1}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(4,1,1,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471594500136378e+09,400.0,NULL,'[{"x": 2}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(5,1,1,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471595699071886e+09,400.0,NULL,'[{"x": 3}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(6,1,1,'confirm','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471598998188972e+09,NULL,NULL,'[{"x": 0}, {"x": 2}, {"x": 1}]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(7,1,2,'search','12d81b2dc2c14da2','done','w','default',1,NULL,1.79890471602301335336e+09,NULL,NULL,'[{"x": 0}]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(8,1,2,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471603399705884e+09,400.0,NULL,'[{"x": 1}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(9,1,2,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471604799818995e+09,400.0,NULL,'[{"x": 2}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(10,1,2,'search','12d81b2dc2c14da2','done','w','exhaustive',1,1,1.79890471606300497058e+09,400.0,NULL,'[{"x": 3}]','{"x": 0}',0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(11,1,2,'confirm','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471608199501037e+09,NULL,NULL,'[{"x": 0}, {"x": 2}, {"x": 1}]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(12,2,NULL,'describe','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471615900135035e+09,NULL,NULL,'[]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(13,2,3,'confirm','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471621701765058e+09,NULL,NULL,'[{"x": 0}, {"x": 2}, {"x": 1}]',NULL,0,NULL,NULL,NULL);
INSERT INTO "trials" VALUES(14,2,4,'confirm','12d81b2dc2c14da2','done','w',NULL,1,NULL,1.79890471626698708529e+09,NULL,NULL,'[{"x": 0}, {"x": 2}, {"x": 1}]',NULL,0,NULL,NULL,NULL);
CREATE UNIQUE INDEX kernels_identity ON kernels (name, version);
CREATE UNIQUE INDEX problems_identity ON problems (kernel_id, shape_key, device, toolchain, timing);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_key ON jobs ("key");
CREATE INDEX tasks_by_job ON tasks (job_id, state);
CREATE INDEX tasks_by_problem ON tasks (problem_id);
CREATE INDEX trials_by_state ON trials (state, target_key);
CREATE INDEX trials_by_job ON trials (job_id, state);
CREATE VIEW best_configs AS
        SELECT k.name AS kernel, k.version AS kernel_version, p.device AS device,
        p.toolchain AS toolchain, p.timing AS timing, p.shape AS shape, x.config, x.is_default, x.confirmed, x.median_ns, x.default_ns,
            x.speedup, x.speedup_low, x.speedup_high, x.trials, x.source, strftime('%Y-%m-%dT%H:%M:%fZ', x.measured_at, 'unixepoch') AS measured_at,
            x.baseline_ns, CASE WHEN p.timing <> 'imported' THEN p.checked_against END AS checked_against
        FROM answers x JOIN problems p ON p.id = x.problem_id JOIN kernels k ON k.id = p.kernel_id;
CREATE INDEX measurements_by_problem ON "measurements" (problem_id, phase);
CREATE INDEX measurements_by_job ON "measurements" (job_id, status);
CREATE UNIQUE INDEX retractions_identity ON retractions ("key");
CREATE INDEX retracted_by_problem ON retracted (problem_id);
CREATE INDEX earlier_answers_by_problem ON earlier_answers (problem_id);
CREATE INDEX measurements_in_order ON measurements (problem_id, id);
CREATE VIEW results AS
        SELECT x.id, k.name AS kernel, k.version AS kernel_version, p.device AS device,
        p.toolchain AS toolchain, p.timing AS timing, p.shape AS shape, x.job_id AS job, x.config, x.phase, x.status, x.median_ns,
            x.paired_ns, x.message, x.samples_ns, x.build_s, x.check_s, x.timing_s,
            strftime('%Y-%m-%dT%H:%M:%fZ', x.measured_at, 'unixepoch') AS measured_at, x.libraries, CASE WHEN p.timing <> 'imported' THEN p.checked_against END AS checked_against,
            (SELECT t.worker FROM trials t WHERE t.id = x.trial_id) AS worker
        FROM measurements x JOIN problems p ON p.id = x.problem_id JOIN kernels k ON k.id = p.kernel_id;
CREATE VIEW current_answers AS
        SELECT kernel, kernel_version, device, toolchain, timing, shape, config, is_default, confirmed, median_ns, default_ns, speedup, speedup_low,
        speedup_high, trials, source,
            strftime('%Y-%m-%dT%H:%M:%fZ', measured_at, 'unixepoch') AS measured_at, baseline_ns, checked_against
        FROM (
            SELECT named.*,
                row_number() OVER (PARTITION BY kernel, shape_key, device, CASE WHEN entry = '' THEN last_lineage ELSE lineage END, timing ORDER BY confirmed DESC, config IS NULL, source <> 'measured',
        source <> 'imported', set_aside, given_at DESC, problem_id DESC) AS in_mode,
                row_number() OVER (PARTITION BY kernel, shape_key, device, CASE WHEN entry = '' THEN last_lineage ELSE lineage END ORDER BY confirmed DESC, config IS NULL, source <> 'measured',
        source <> 'imported', set_aside, given_at DESC, problem_id DESC) AS in_all,
                count(CASE WHEN timing = 'imported' THEN 1 END)
                    OVER (PARTITION BY kernel, shape_key, device, CASE WHEN entry = '' THEN last_lineage ELSE lineage END ORDER BY confirmed DESC, config IS NULL, source <> 'measured',
        source <> 'imported', set_aside, given_at DESC, problem_id DESC) AS imports
            FROM (
                SELECT k.name AS kernel, k.version AS kernel_version, p.device AS device,
        p.toolchain AS toolchain, p.timing AS timing, p.shape AS shape, config, is_default, confirmed, median_ns, default_ns, speedup, speedup_low,
        speedup_high, trials, source, measured_at, baseline_ns, CASE WHEN p.timing <> 'imported' THEN p.checked_against END AS checked_against,
                    shape_key, problem_id, set_aside, given_at, entry, family, lineage,
                    first_value(family) OVER (PARTITION BY k.name, lineage ORDER BY k.entry = '', x.confirmed DESC, x.set_aside, x.given_at DESC, k.id DESC)
                        AS last_family,
                    first_value(lineage) OVER (PARTITION BY k.name ORDER BY k.entry = '', x.confirmed DESC, x.set_aside, x.given_at DESC, k.id DESC) AS last_lineage
                FROM answers x JOIN problems p ON p.id = x.problem_id JOIN kernels k ON k.id = p.kernel_id
            ) named
            WHERE entry = '' OR family = last_family
        ) ranked
        WHERE in_all = 1 OR (in_mode = 1 AND imports = 0);
CREATE VIEW job_status AS
        SELECT j.id, j.kernel, j.submitter, j.label,
            CASE WHEN j.state IN ('queued', 'running') AND NOT j.shared
                AND (julianday('now') - 2440587.5) * 86400.0 - j.owner_seen_at > 30 THEN 'interrupted' ELSE j.state END AS state,
            j.message, j.priority, j.strategy, j.timing, coalesce(json_extract(j.target, '$.device'), '') AS device,
            coalesce(json_extract(j.target, '$.toolchain'), '') AS toolchain, (SELECT coalesce(count(*), 0) FROM tasks t WHERE t.job_id = j.id) AS shapes,
            (SELECT coalesce(count(CASE WHEN t.state IN ('done', 'failed') THEN 1 END), 0) FROM tasks t WHERE t.job_id = j.id) AS shapes_done,
            (SELECT coalesce(sum(t.tried), 0) FROM tasks t WHERE t.job_id = j.id) AS tried, (SELECT coalesce(sum(t.reused), 0) FROM tasks t WHERE t.job_id = j.id) AS reused,
            strftime('%Y-%m-%dT%H:%M:%fZ', j.submitted_at, 'unixepoch') AS submitted_at, strftime('%Y-%m-%dT%H:%M:%fZ', j.started_at, 'unixepoch') AS started_at,
            strftime('%Y-%m-%dT%H:%M:%fZ', j.finished_at, 'unixepoch') AS finished_at
        FROM jobs j;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('measurements',24);
COMMIT;
