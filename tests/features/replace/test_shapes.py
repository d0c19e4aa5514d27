"""Which shapes need a check of their own."""

from vkpulse.features.replace.shapes import MOST_VALUES, Decision, ShapeKey, decision_for


def key(*words, groups=(4, 1, 1)):
    return ShapeKey(("k", 0), groups, words)


def checked(counters, passes=lambda counter: True):
    return {key(64, counter): Decision(100 + counter, passes(counter)) for counter in range(counters)}


def test_few_values_of_a_push_constant_are_shapes_of_their_own():
    assert decision_for(key(64, 99), checked(MOST_VALUES - 1)) is None
    assert decision_for(key(64, 2), checked(MOST_VALUES - 1)) == Decision(102, True)


def test_a_counter_is_no_part_of_the_shape_but_other_words_and_the_grid_still_are():
    done = checked(MOST_VALUES)
    assert decision_for(key(64, 99), done) == Decision(100, True)
    assert decision_for(key(65, 99), done) is None
    assert decision_for(key(64, 1, groups=(5, 1, 1)), done) is None


def test_a_word_on_which_the_outcome_depends_is_no_counter():
    assert decision_for(key(64, 99), checked(MOST_VALUES, lambda counter: counter != 3)) is None
    assert decision_for(key(64, 99), checked(MOST_VALUES, lambda counter: False)) == Decision(100, False)
