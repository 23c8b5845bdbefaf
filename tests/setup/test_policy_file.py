import tomllib

import pytest

from ledger_audit.storage.policy_file import update_policy_text


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# team policy\n[words.state]\ndone = ["old"]  # agreed\n',
        'words.state.done = ["old"]\n',
        'words = { state = { done = ["old"] } }\n',
        "words = { applied = {} }\n",
        '[words.state]\ndone = ["old"]\n[backoff]\n[words.error]\n',
        '[columns.attempts]\nfrom = "Tries"\ntimezone = "UTC"\n',
        '# Windows\r\n[columns]\r\nattempts = "Tries"\r\n',
    ],
)
def test_values_are_merged_into_any_toml_layout(text):
    values = {
        "max_attempts": 3,
        "columns": {"attempts": {"from": "재시도", "add": 1}},
        "words": {"state": {"done": ["발행완료"]}},
    }
    updated_text = update_policy_text(text, values)
    document = tomllib.loads(updated_text)
    assert (document["max_attempts"], document["columns"]) == (3, values["columns"])
    assert document["words"]["state"] == values["words"]["state"]
    assert updated_text.count("#") == text.count("#")
    assert update_policy_text(updated_text, values) == updated_text


def test_none_removes_a_key_and_its_empty_table():
    text = 'settle_s = 5\n[words.state]\ndone = ["x"]\n'
    assert update_policy_text(text, {"words": {"state": {"done": None}}, "query": None}).strip() == "settle_s = 5"
