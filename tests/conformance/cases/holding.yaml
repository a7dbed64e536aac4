- name: gates do what they describe
  setup:
    llm:
      responses:
      - tool_calls: [{gate: open, args: {path: menu}}, {gate: tick}, {gate: tick}, {gate: jam}]
      - content: Soup.
    circle:
      gates:
      - done
      - {name: open, dependencies: {root: /cafe}}
      - {name: tick, stateful: true}
      - {name: jam, behavior: throw, error: stuck}
      wards: [{max_turns: 40}]
    filesystem: {/cafe/menu: soup}
    identity: {system_prompt: Be brief., temperature: 0.25}
  action: &cast {cast: {intent: Go.}}
  expect:
    result: Soup.
    gate_results: [soup, '1', '2', stuck]
    llm_received_tools: [{name: jam}, {name: tick}, {name: open}, {name: done}]
    llm_invocations: [{message_count: 2}, {messages_include: stuck, messages_exclude: Soup.}]
    loom: {identity: {temperature: 0.25}, turns: [{parent_id: null}, {parent_id: 'turns[0].id'}]}
- name: children in code get their parts of a script by position, however long each takes
  setup:
    llm:
      responses:
      - code: |
          const first = call_entity({ intent: "alone" });
          const rest = call_entity_batch([{ intent: "slow" }, { intent: "broken" }, { intent: "quick" }]);
          done([first, rest[0], rest[1].status, rest[2]]);
    child_llm:
      responses:
      - code: throw new Error("once")
      - code: done("recovered")
      - code: const kept = nap({})
      - code: done(kept)
      - code: throw new Error("for good")
      - code: done("quick")
    circle:
      type: code
      gates: [done, call_entity, call_entity_batch, {name: nap, delay_ms: 30, result: rested}]
      wards: [{max_turns: 3}]
  action: *cast
  expect: {result: [recovered, rested, failed, quick], child_turns: 6, child_truncated: false}
- name: so do neighbours in conversation
  setup:
    llm:
      responses:
      - tool_calls: [{gate: call_entity, args: {intent: left}}, {gate: call_entity, args: {intent: right}}]
      - content: Both.
    child_llm:
      name: sailor
      responses: [{tool_calls: [{gate: echo, args: {text: hm}}]}, {content: port}, {content: starboard}]
    circle: {gates: [done, echo, call_entity], wards: [{max_turns: 3}]}
  action: *cast
  expect: {child_result: port, child_turns: 3, llm_received_tools: [{name: done}, {name: echo}, {name: call_entity}]}
- name: a fork shares its past, and can be rewarded
  setup:
    llm: {responses: [{code: let n = tick()}, {code: done(n + 10)}]}
    other: {name: second, responses: [{code: done(n + tick() * 100)}]}
    circle: {medium: code, gates: [done, {name: tick, stateful: true}], wards: [{max_turns: 3}]}
  action:
    <<: *cast
    then: [{fork: {from_turn: 1, llm: second}}, {annotate_reward: {turn: 2, reward: -2}}, {extract_thread: 0}]
  expect:
    results: [11, 201]
    thread: {length: 2, result: 11}
    loom: {turn_count: 3, turns: [{reward: null}, {}, {parent_id: 'turns[0].id', reward: -2}]}
- name: a script behind the real adapter is retried and counted
  setup:
    llm:
      name: main
      provider: mock_openai
      responses:
      - error: {status: 503, message: busy}
      - {tool_calls: [{gate: done, args: {answer: through}}], usage: {prompt_tokens: 7, completion_tokens: 2}}
    circle: &plain {gates: [done], wards: [{max_turns: 2}]}
    retry: {max_retries: 1, retryable_status_codes: [503]}
  action: *cast
  expect: {result: through, turns: 1, llm_invocations: 2, usage: {total_tokens: 9}}
- name: folding uses up no reply, and the tighter ward holds
  setup:
    llm: {responses: [&echo {tool_calls: [{gate: echo, args: {text: again}}]}, *echo, *echo, *echo, *echo]}
    circle: {gates: [done, echo], wards: [{max_turns: 4}, {max_turns: 9}]}
    folding: {trigger_after_turns: 2}
  action: *cast
  expect: {truncated: true, turns: 4, llm_invocations: [{}, {}, {}, {messages_include: '[Folded'}]}
- name: an editor's prompts are one conversation
  setup: {llm: {responses: [{content: Noted.}, {content: Teal.}]}, circle: *plain}
  action:
    acp_exchange:
    - {id: 1, method: initialize, params: {protocolVersion: 1}}
    - {id: 2, method: session/new}
    - {id: 3, method: session/prompt, params: {prompt: My door is teal.}}
    - {id: 4, method: session/prompt, params: {prompt: And my door?}}
    - {id: 5, method: no/such}
  expect:
    acp_responses: [{}, {}, {result_contains: Noted.}, {id: 4, result_contains: Teal.}, {has_result: false}]
    llm_invocations: [{}, {messages_include: My door is teal.}]
    entities: 1
- name: an export hides a key
  setup: {llm: {responses: [{content: try sk-ant-0123456789abcdefghij}]}, circle: *plain}
  action: {<<: *cast, then: {export_loom: {format: jsonl}}}
  expect: {loom_export_include: try, loom_export_exclude: abcdefghij, logs_include: invoke_agent}
- name: the library refuses an agent that nothing ends
  setup: {llm: &yes {responses: [{content: Yes.}]}, circle: {gates: [done], wards: [{max_depth: 3}]}}
  action: *cast
  expect: {error: truncation ward, llm_invocations: 0}
- name: and one without done
  setup: {llm: *yes, circle: {gates: [echo], wards: [{max_turns: 1}]}}
  action: *cast
  expect: {error: done gate}
- name: a change of identity
  setup: {llm: *yes, circle: *plain}
  action: {<<: *cast, then: {mutate_identity: {temperature: 2}}}
  expect: {error: immutable, result: Yes.}
- name: a deleted turn
  setup: {llm: *yes, circle: *plain}
  action: {<<: *cast, then: {delete_turn: 0}}
  expect: {error: append-only, loom: {turn_count: 1}}
- name: two mediums
  setup: {llm: *yes, circle: {<<: *plain, type: conversation, medium: code}}
  action: *cast
  expect: {error: one medium}
- name: a tool result from a model
  setup: {llm: {responses: [{tool_result: {tool_call_id: none, content: made up}}]}, circle: *plain}
  action: *cast
  expect: {error: without matching tool call}
