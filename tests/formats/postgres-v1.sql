CREATE TABLE aisuite_nb_saves (
    thread_id text NOT NULL,
    save_id text NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE aisuite_nb_schema (
    version integer NOT NULL
);
CREATE TABLE aisuite_nb_threads (
    thread_id text NOT NULL,
    name text NOT NULL,
    revision bigint NOT NULL,
    save_id text NOT NULL,
    metadata text NOT NULL,
    created_at text NOT NULL,
    updated_at text NOT NULL
);
CREATE TABLE aisuite_nb_values (
    thread_id text NOT NULL,
    field text NOT NULL,
    "position" integer NOT NULL,
    value text NOT NULL
);
INSERT INTO aisuite_nb_saves VALUES
	('Sales 2026', 'save_46d0e1827e8662944c9f02e1', 1),
	('Sales 2026', 'save_833876ea3003157539d196ce', 2),
	('Sales 2026', 'save_2642f534407b97c6018be968', 3),
	('Sales 2026', 'save_e84429dc1840bb7b758b7b0b', 4),
	('Sales 2026', 'save_ebea694058c33dd7b908a689', 5),
	('Sales 2026', 'save_8fd5e316cf0ea8974360fb36', 6),
	('Sales 2026', 'save_6b7edc1c370e2196910a87cd', 7),
	('Sales 2026', 'save_f20952bd405d81f01ab3a86f', 8),
	('Sales 2026', 'save_6c385a099d2c69a580585617', 9),
	('Sales 2026', 'save_fa42b04456594431b7c4c960', 10),
	('Sales 2026', 'save_0d66ff38e16fa93614b67e1c', 11),
	('Sales 2026', 'save_d29d9f794694dc530ba50bed', 12),
	('Sales 2026', 'save_8a1a090460838bdcc58cacdf', 13),
	('Sales 2026', 'save_056681aa5fcbc5261f8b7527', 14);
INSERT INTO aisuite_nb_schema VALUES
	(1);
INSERT INTO aisuite_nb_threads VALUES
	('Sales 2026', '"Sales 2026"', 14, 'save_056681aa5fcbc5261f8b7527', '{}', '2026-12-25T19:21:24.884+00:00', '2026-12-25T19:21:24.913+00:00');
INSERT INTO aisuite_nb_values VALUES
	('Sales 2026', 'agent_name', -1, '"analyst"'),
	('Sales 2026', 'run_name', -1, 'null'),
	('Sales 2026', 'parent_run_id', -1, 'null'),
	('Sales 2026', 'group_id', -1, 'null'),
	('Sales 2026', 'tags', -1, '[]'),
	('Sales 2026', 'metadata', -1, '{"owner":"Zoë"}'),
	('Sales 2026', 'max_turns', -1, '5'),
	('Sales 2026', 'tasks', -1, '[]'),
	('Sales 2026', 'rules', -1, '[]'),
	('Sales 2026', 'messages', 0, '{"role":"user","content":"What is 1 + 2?"}'),
	('Sales 2026', 'dropped', 0, '{"at":4,"messages":[{"role":"user","content":[{"type":"text","text":"What is this?"},{"type":"image_url","image_url":{"url":{"type":"artifact_ref","preview":"","artifact_ref":{"artifact_id":"artifact_c7fa432cf2699a6dd0563b68da15e1d4","uri":"artifact://artifact_c7fa432cf2699a6dd0563b68da15e1d4","media_type":"image/gif","size_bytes":14,"metadata":{"sha256":"2f41918f848b5fb01cd6731a4f8e50a6d5bb3b78fcc34d0a419052672fb72af3"}},"data_url":true}}}]},{"role":"assistant","content":"A dot.","meta":{"model":"mock:pinned","usage":{"input_tokens":10,"output_tokens":2,"cache_input_tokens":0,"cache_creation_input_tokens":0},"finish_reason":"stop"}}],"summary":null,"tasks":[],"status":"completed","reply":null}'),
	('Sales 2026', 'messages', 1, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_ae8e9e35811cbe483d5fe726","type":"function","function":{"name":"add","arguments":"{\"a\": 1, \"b\": 2}"}}],"meta":{"model":"mock:pinned","usage":{"input_tokens":4,"output_tokens":5,"cache_input_tokens":0,"cache_creation_input_tokens":0},"finish_reason":"tool_calls"}}'),
	('Sales 2026', 'steps', 0, '{"type":"model_response","name":"mock:pinned","trace_id":"trace_7eb09891d65be7f38b1634a3","id":"step_00dea908fb6e3339545d23a4","parent_id":"reply_94a87792609e7fabfe6a3473","started_at":"2026-12-25T19:21:24.887+00:00","ended_at":"2026-12-25T19:21:24.887+00:00","data":{"model":"mock:pinned","usage":{"input_tokens":4,"output_tokens":5,"cache_input_tokens":0,"cache_creation_input_tokens":0},"purpose":"reply","finish_reason":"tool_calls"}}'),
	('Sales 2026', 'summary', -1, '{"text":"1 + 2 is 3.","boundary":4}'),
	('Sales 2026', 'messages', 2, '{"role":"tool","name":"add","tool_call_id":"call_ae8e9e35811cbe483d5fe726","content":"3","meta":{"seconds":0.0,"state":"success"}}'),
	('Sales 2026', 'steps', 1, '{"type":"tool_call","name":"add","trace_id":"trace_7eb09891d65be7f38b1634a3","id":"step_48854bb7acc5880f8a1d2b80","parent_id":"reply_94a87792609e7fabfe6a3473","started_at":"2026-12-25T19:21:24.890+00:00","ended_at":"2026-12-25T19:21:24.890+00:00","data":{"type":"tool_call","tool_name":"add","tool_call_id":"call_ae8e9e35811cbe483d5fe726","arguments":{"a":1,"b":2},"metadata":{},"allowed":true,"by":null,"reason":null}}'),
	('Sales 2026', 'steps', 2, '{"type":"tool_result","name":"add","trace_id":"trace_7eb09891d65be7f38b1634a3","id":"step_227b9e6215dd949a0f7927e9","parent_id":"reply_94a87792609e7fabfe6a3473","started_at":"2026-12-25T19:21:24.890+00:00","ended_at":"2026-12-25T19:21:24.891+00:00","data":{"type":"tool_result","tool_name":"add","tool_call_id":"call_ae8e9e35811cbe483d5fe726","status":"success","result_preview":"3"}}'),
	('Sales 2026', 'trace_id', -1, '"trace_bf029f6c859295947465e292"'),
	('Sales 2026', 'messages', 3, '{"role":"assistant","content":"It is 3.","meta":{"model":"mock:pinned","usage":{"input_tokens":4,"output_tokens":3,"cache_input_tokens":0,"cache_creation_input_tokens":0},"finish_reason":"stop"}}'),
	('Sales 2026', 'steps', 3, '{"type":"model_response","name":"mock:pinned","trace_id":"trace_7eb09891d65be7f38b1634a3","id":"step_20f6a366fafbf8eb9c01e79c","parent_id":"reply_94a87792609e7fabfe6a3473","started_at":"2026-12-25T19:21:24.892+00:00","ended_at":"2026-12-25T19:21:24.892+00:00","data":{"model":"mock:pinned","usage":{"input_tokens":4,"output_tokens":3,"cache_input_tokens":0,"cache_creation_input_tokens":0},"purpose":"reply","finish_reason":"stop"}}'),
	('Sales 2026', 'status', -1, '"requires_input"'),
	('Sales 2026', 'messages', 4, '{"role":"user","content":"And 3 + 4?"}'),
	('Sales 2026', 'steps', 4, '{"type":"agent","name":"analyst","trace_id":"trace_7eb09891d65be7f38b1634a3","id":"reply_94a87792609e7fabfe6a3473","parent_id":null,"started_at":"2026-12-25T19:21:24.884+00:00","ended_at":"2026-12-25T19:21:24.894+00:00","data":{"status":"completed","prompt":"What is 1 + 2?","first_message":1,"first_step":0}}'),
	('Sales 2026', 'compactions', 0, '{"compaction_id":"compaction_a3d304fd095126512c42b490","thread_id":"Sales 2026","source_message_ids":["msg_0","msg_1","msg_2","msg_3"],"summary_message_id":"summary_4","summary_text":"1 + 2 is 3.","reason":"pinned","model":null,"input_token_count":null,"output_token_count":null,"metadata":{},"created_at":"2026-12-25T19:21:24.913+00:00"}'),
	('Sales 2026', 'reply', -1, '{"id":"reply_37d9fd34039d5894c27f5aeb","first_message":5,"first_step":7,"started_at":"2026-12-25T19:21:24.908+00:00","turns":1,"started":[],"question":{"type":"REQUIRE_USER_CONFIRM","id":"b16f83e82c351c8275","created_at":"2026-12-25T19:21:24.911+00:00","metadata":{"reason":"No rule covers this call of add.","preview":null},"reply_id":"reply_37d9fd34039d5894c27f5aeb","tool_calls":[{"id":"call_e6dbbfc7317bc705957daaae","name":"add","input":"{\"a\": 3, \"b\": 4}","state":"asking","suggested_rules":[{"tool_name":"add","rule_content":null,"behavior":"allow","source":"suggested"}]}]},"subagent":null,"plan_approved":false,"schema":null}'),
	('Sales 2026', 'messages', 5, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_e6dbbfc7317bc705957daaae","type":"function","function":{"name":"add","arguments":"{\"a\": 3, \"b\": 4}"}}],"meta":{"model":"mock:pinned","usage":{"input_tokens":9,"output_tokens":5,"cache_input_tokens":0,"cache_creation_input_tokens":0},"finish_reason":"tool_calls"}}'),
	('Sales 2026', 'steps', 7, '{"type":"model_response","name":"mock:pinned","trace_id":"trace_bf029f6c859295947465e292","id":"step_8d2223ee538de8309cbf1d27","parent_id":"reply_37d9fd34039d5894c27f5aeb","started_at":"2026-12-25T19:21:24.909+00:00","ended_at":"2026-12-25T19:21:24.909+00:00","data":{"model":"mock:pinned","usage":{"input_tokens":9,"output_tokens":5,"cache_input_tokens":0,"cache_creation_input_tokens":0},"purpose":"reply","finish_reason":"tool_calls"}}'),
	('Sales 2026', 'steps', 5, '{"type":"model_response","name":"mock:pinned","trace_id":"trace_b3606303c4901cbf0d3afd70","id":"step_bb157086157132957b6c8250","parent_id":"reply_a735af57dbd206e1f05fb01e","started_at":"2026-12-25T19:21:24.900+00:00","ended_at":"2026-12-25T19:21:24.900+00:00","data":{"model":"mock:pinned","usage":{"input_tokens":10,"output_tokens":2,"cache_input_tokens":0,"cache_creation_input_tokens":0},"purpose":"reply","finish_reason":"stop"}}'),
	('Sales 2026', 'steps', 6, '{"type":"agent","name":"analyst","trace_id":"trace_b3606303c4901cbf0d3afd70","id":"reply_a735af57dbd206e1f05fb01e","parent_id":null,"started_at":"2026-12-25T19:21:24.898+00:00","ended_at":"2026-12-25T19:21:24.902+00:00","data":{"status":"completed","prompt":"What is this?","first_message":5,"first_step":5}}');
ALTER TABLE ONLY aisuite_nb_saves
    ADD CONSTRAINT aisuite_nb_saves_pkey PRIMARY KEY (thread_id, save_id);
ALTER TABLE ONLY aisuite_nb_threads
    ADD CONSTRAINT aisuite_nb_threads_pkey PRIMARY KEY (thread_id);
ALTER TABLE ONLY aisuite_nb_values
    ADD CONSTRAINT aisuite_nb_values_pkey PRIMARY KEY (thread_id, field, "position");
ALTER TABLE ONLY aisuite_nb_saves
    ADD CONSTRAINT aisuite_nb_saves_thread_id_fkey FOREIGN KEY (thread_id) REFERENCES aisuite_nb_threads(thread_id) ON DELETE CASCADE;
ALTER TABLE ONLY aisuite_nb_values
    ADD CONSTRAINT aisuite_nb_values_thread_id_fkey FOREIGN KEY (thread_id) REFERENCES aisuite_nb_threads(thread_id) ON DELETE CASCADE;
