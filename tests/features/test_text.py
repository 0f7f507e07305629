"""Text in any script, letter case and spacing."""

import numpy as np
import pytest

from tests.pipelines import fed, feed, lifetime, names, new, predicted, weights


def messages(words, separator, count=600, seed=0):
    """The first word makes a message positive."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        chosen = [*random.choice(words[1:], 5), *words[:1] * (label := int(random.integers(2)))]
        yield {"note": separator.join(random.permutation(chosen)), "y": label}


def test_text_gives_its_words_symbols_and_runs_of_digits():
    words = {"n:win", "n:€", "n:500", "n:(3 digits)", "n:!", "n:grösse"}
    event = {"n": "WIN €500 win! GRÖßE"}
    assert names(event, categorical=["n"]) == {"n=WIN €500 win! GRÖßE", *words}
    assert names(event) >= {*words, "n:*grös*", "n:*röss*", "n:*össe*"}


def test_pairs_of_words_are_learned_but_few_of_those_that_come_once():
    pairs = [("not good", 0), ("not bad", 1), ("very good", 1), ("very bad", 0)] * 200
    assert lifetime(fed([{"n": text + " at all", "y": y} for text, y in pairs])).accuracy > 0.9
    events = [{"n": f"a{n} b{n}", "y": n % 2} for n in range(400)]
    by_default, with_text = (
        sum(
            name.startswith("n:a") and " b" in name
            for name in weights(fed(events, text=text), 9999)
        )
        for text in ([], ["n"])
    )
    assert by_default < with_text / 3 < 134


@pytest.mark.parametrize(
    "words",
    [
        "退款 天气 今天 我们 吃饭 学校 朋友 电话",
        "むりょう あした てんき ごはん カメラ ともだち がっこう",
        "ฟรี วันนี้ อากาศ เพื่อน โรงเรียน กินข้าว ทำงาน",
        "무료 오늘 날씨 친구 학교 점심 전화",
    ],
    ids=["Chinese", "Japanese", "Thai", "Korean"],
)
def test_a_script_without_spaces_gives_pairs_of_characters(words):
    assert lifetime(fed(list(messages(words.split(), "")))).accuracy > 0.95


def test_such_a_script_may_touch_other_words():
    found = names({"n": "买iPhone手机"}) - {"n=买iPhone手机"}
    assert found == {
        "n:买",
        "n:iphone",
        "n:手",
        "n:机",
        "n:手机",
        "n:*ipho*",
        "n:*phon*",
        "n:*hone*",
    }


@pytest.mark.parametrize(
    "space", ["\t", "\n", "\xa0", "\u2009", "\u202f", "\u3000", "\u200b", "\x85"]
)
def test_every_kind_of_space_is_a_space(space):
    words = ["refund", "hello", "today", "order", "thanks"]
    plain, odd = (list(messages(words, between, 50)) for between in (" ", space))
    assert feed(new(), odd) == feed(new(), plain)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "Paris",
            "PARIS",
            "paris",
            "\uff30\uff41\uff52\uff49\uff53",
            " Paris\u3000",
            "\ufeffPa\xadris",
        ],
        ["Straße", "STRASSE", "strasse"],
        ["İzmir", "IZMIR", "izmir"],
        ["ΟΔΟΣ", "οδος", "οδοσ"],
        ["Hà Nội", "HÀ NỘI", "Ha\u0300 No\u0323\u0302i"],
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_that_read_the_same_are_one_category(spellings):
    found = weights(fed([{"city": spelling, "y": 1} for spelling in spellings]))
    assert [name for name in found if "=" in name] == [f"city={spellings[0]}"]


def test_keep_case_keeps_categories_apart():
    events = [{"key": key, "y": 1} for key in ("aB", "Ab", "É", "é")]
    assert len(weights(fed(events, keep_case=True))) == 4


def test_full_width_digits_are_a_number():
    assert names({"n": "\uff11\uff12"}) == {"n"}


@pytest.mark.parametrize(
    ("learned", "inflected"),
    [("Rechnung", "Rechnungen"), ("Rechnung", "Monatsrechnung"), ("доставка", "доставкой")],
)
def test_forms_of_a_word_share_evidence(learned, inflected):
    events = list(messages([learned, "Hallo", "heute", "danke", "bitte"], " "))
    assert predicted(fed(events, categorical=["note"]), {"note": f"{inflected} heute"})[0] < 0.5
    assert predicted(fed(events), {"note": f"{inflected} heute"})[0] > 0.8


NIGHT = 1_700_000_000 // 86400 * 86400


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [int, str])
def test_the_time_field_gives_its_hour_and_weekday_in_any_unit(unit, kind):
    event = {"ts": kind((NIGHT + 3 * 3600 + 5) * unit), "a": 1}
    assert names(event, time="ts") == {"a", "ts (hour)=3", "ts (weekday)=Tuesday"}
    assert new(time="ts").decoder.objects([event]).times == pytest.approx([NIGHT + 3 * 3600 + 5])
    assert names(event, time="ts", ignore=["ts"]) == {"a"}


def test_the_time_beside_x_is_a_feature_on_its_own_clock():
    event = {"ts": "2024-02-29T23:10:00+09:00", "x": {"a": 1}}
    assert names(event, time="ts") == {"a", "ts (hour)=23", "ts (weekday)=Thursday"}


def test_a_label_that_tells_its_time_is_still_only_a_label():
    events = [{"id": 1, "ts": NIGHT, "y": 1}, {"id": 1, "ts": NIGHT, "a": 1}]
    snapshot = fed(events, time="ts").snapshot()
    assert (snapshot.kinds["late_label"], snapshot.labelled) == (1, 1)
