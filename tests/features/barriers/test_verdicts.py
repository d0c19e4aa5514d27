"""Programs whose barriers have known verdicts. A label says what its barrier has to be called."""

from features.barriers import programs as p
from features.barriers.playing import play_checked, verdicts_in
from features.barriers.programs import Barrier, Copy, Dispatch, Execute, Fill, Masks, Place, Record, Submit, Wait
from features.barriers.random_programs import EVERYTHING, USUAL
from support.drivers import newer_driver

A, B, C, D, E, F = (Place("spare", slot) for slot in range(6))
ARGUMENTS, LAYER, OTHER_LAYER = Place("arguments"), Place("picture", 0), Place("picture", 1)
FILL_TO_SHADER = Masks(p.TRANSFER, p.TRANSFER_WRITE, p.COMPUTE, p.READ | p.WRITE)
TO_HOST = Masks(p.COMPUTE, p.WRITE, p.HOST, p.HOST_READ)


def step(source, target):
    return Dispatch("step", (source, target))


def bump(place):
    return Dispatch("bump", (place,))


def barrier(label, *masks, generation=1, event=None):
    return Barrier(label, masks or (USUAL,), generation, event)


def once(*commands):
    return [Record("only", list(commands)), Submit(("only",))]


def then(first, *between, second, **submit):
    signals = submit.pop("signals", ())
    return [
        Record("1", first),
        Record("2", second),
        Submit(("1",), signals=signals, generation=2),
        *between,
        Submit(("2",), **submit),
    ]


def read_between_writes(label):
    return [
        barrier("needed 1", Masks(p.COMPUTE, p.WRITE, p.TRANSFER, p.TRANSFER_READ)),
        Copy(A, B),
        barrier(label),
        barrier("needed 3", Masks(p.TRANSFER, 0, p.COMPUTE, 0)),
    ]


def entering(image):
    return Masks(p.COMPUTE, 0, p.COMPUTE, p.WRITE, Place(image, 0, 2), (p.UNDEFINED, p.GENERAL))


# A label is a verdict, then a reason if it is "unknown", and perhaps a number to tell it from others.
CASES = {
    "independent": once(step(A, B), barrier("unneeded"), step(C, D)),
    "both_only_read": once(step(A, B), barrier("unneeded"), step(A, C)),
    "only_length_is_taken": once(bump(A), barrier("unneeded"), Dispatch("measure", (A, B))),
    "read_after_write": once(step(A, B), barrier("needed"), step(B, C)),
    "write_after_read": once(step(A, B), barrier("needed", Masks(p.COMPUTE, 0, p.COMPUTE, 0)), step(C, A)),
    "write_after_write": once(step(A, B), barrier("needed"), step(C, B)),
    "write_after_available_write": once(
        bump(A), barrier("needed", Masks(p.COMPUTE, p.WRITE, p.COMPUTE, p.READ)), bump(A)
    ),
    "overlap_of_one_slot": once(bump(Place("b", 0, 2)), barrier("needed"), bump(Place("b", 1, 2))),
    "only_guard_of_distant_pair": once(step(A, B), barrier("unneeded"), step(C, D), barrier("needed"), step(B, E)),
    "at_both_ends": once(barrier("unneeded 1"), bump(A), barrier("unneeded 2")),
    "aliased": once(bump(Place("a")), barrier("needed"), bump(Place("alias"))),
    "aliased_apart": once(bump(Place("a", 0)), barrier("unneeded"), bump(Place("alias", 1))),
    "indirect": once(
        Dispatch("ones", (ARGUMENTS,)),
        barrier("needed", Masks(p.COMPUTE, p.WRITE, p.INDIRECT, p.INDIRECT_READ)),
        barrier("unneeded"),
        Dispatch("bump", (A,), ARGUMENTS),
    ),
    "uniform": once(
        bump(A),
        barrier("needed", Masks(p.COMPUTE, p.WRITE, p.COMPUTE, p.UNIFORM_READ)),
        barrier("unneeded"),
        Dispatch("scale", (A, B)),
    ),
    "other_stage": once(Fill(A), barrier("needed", FILL_TO_SHADER), barrier("unneeded"), bump(A)),
    "finer_stages": once(
        Fill(A),
        barrier("needed", Masks(p.CLEAR, p.TRANSFER_WRITE, p.COMPUTE, p.STORAGE_READ), generation=2),
        barrier("unneeded", Masks(p.COPY, p.TRANSFER_WRITE, p.COMPUTE, p.STORAGE_READ), generation=2),
        step(A, B),
    ),
    "other_range": once(
        bump(A), barrier("needed", USUAL._replace(place=A)), barrier("unneeded", USUAL._replace(place=B)), bump(A)
    ),
    "half_each": once(
        bump(Place("b", 0, 2)),
        barrier("needed 1", USUAL._replace(place=Place("b", 0))),
        barrier("needed 2", USUAL._replace(place=Place("b", 1))),
        bump(Place("b", 0, 2)),
    ),
    "chain": once(
        bump(A),
        barrier("needed 1", Masks(p.COMPUTE, p.WRITE, p.TRANSFER, 0)),
        barrier("needed 2", Masks(p.TRANSFER, 0, p.COMPUTE, p.READ)),
        step(A, B),
    ),
    "redundant_once_a_later_pair_is_seen": once(
        bump(A),
        Fill(B),
        barrier("needed", Masks(p.COMPUTE | p.TRANSFER, p.WRITE | p.TRANSFER_WRITE, p.COMPUTE, p.READ | p.WRITE)),
        barrier("unneeded"),
        bump(A),
        bump(B),
    ),
    "wider": once(step(A, B), barrier("wider", EVERYTHING), step(B, C)),
    "wider_after_a_read": once(step(A, B), barrier("wider", EVERYTHING), step(C, A)),
    "other_layer": once(Dispatch("paint", (A, LAYER)), barrier("unneeded"), Dispatch("look", (OTHER_LAYER, B))),
    "same_layer": once(
        Dispatch("paint", (A, LAYER)),
        barrier("needed", USUAL._replace(place=LAYER)),
        barrier("unneeded", USUAL._replace(place=OTHER_LAYER)),
        Dispatch("look", (LAYER, B)),
    ),
    "transition_alone": once(barrier("needed", entering("first_tenant"))),
    "chain_into_transition": once(
        Copy(A, LAYER),
        barrier("needed 1", Masks(p.TRANSFER, p.TRANSFER_WRITE, p.COMPUTE, 0)),
        barrier("needed 2", Masks(p.COMPUTE, 0, p.TRANSFER, p.TRANSFER_READ, LAYER, (p.GENERAL, p.TRANSFER_SOURCE))),
        Copy(LAYER, B, p.TRANSFER_SOURCE),
    ),
    "images_in_one_memory": once(
        barrier("needed 1", entering("first_tenant")),
        Dispatch("paint", (A, Place("first_tenant"))),
        barrier("needed 2"),
        barrier("needed 3", entering("second_tenant")),
        Dispatch("paint", (A, Place("second_tenant"))),
    ),
    "masks_of_another_image_in_one_memory": once(
        barrier("needed 1", entering("first_tenant")),
        Dispatch("paint", (A, Place("first_tenant"))),
        barrier("needed 2"),
        barrier("needed 3", entering("second_tenant")._replace(src_access=p.WRITE)),
        Dispatch("paint", (A, Place("second_tenant"))),
    ),
    "host_cannot_read_an_image": once(Dispatch("paint", (A, LAYER)), barrier("unneeded", TO_HOST)),
    "host_can_copy_an_image": once(
        barrier("needed 1", entering("host_copied")),
        Dispatch("paint", (A, Place("host_copied"))),
        barrier("needed 2", TO_HOST),
    ),
    "ownership": once(barrier("needed", Masks(p.ALL, p.MEMORY_WRITE, p.BOTTOM, 0, A, releases=True))),
    "host_reads": once(bump(A), barrier("unneeded", TO_HOST), bump(B), barrier("needed", TO_HOST)),
    "chain_to_host": once(Fill(A), barrier("needed 1", FILL_TO_SHADER), bump(B), barrier("needed 2", TO_HOST)),
    "host_reads_after_a_later_submit": then([bump(A)], Wait(), second=[barrier("needed", TO_HOST)]),
    "host_writes_before_the_submit": once(
        barrier("unneeded", Masks(p.HOST, p.HOST_WRITE, p.COMPUTE, p.READ)), step(A, B)
    ),
    "host_writes_while_it_waits": [
        Record("only", [barrier("unknown host", Masks(p.HOST, p.HOST_WRITE, p.COMPUTE, p.READ)), step(A, B)]),
        Submit(("only",), waits=(("line", 1, p.ALL),)),
        p.Signal("line", 1),
    ],
    "event": once(bump(A), p.SetEvent(0, (USUAL,)), bump(B), barrier("unneeded"), barrier("needed", event=0), bump(A)),
    "work_after_the_event_is_set": once(
        p.SetEvent(0, (USUAL,)), bump(A), barrier("needed"), barrier("unknown event", event=0), bump(A)
    ),
    "across_submits": then([bump(A)], second=[barrier("needed"), bump(A)]),
    # Only synchronization validation wants the second.
    "read_in_a_command_buffer_of_its_own": [
        Record("1", [Dispatch("ones", (A,))]),
        Record("2", read_between_writes("needed 2")),
        Record("3", [Dispatch("ones", (A,))]),
        *(Submit((name,)) for name in "123"),
    ],
    "read_beside_the_first_write": then(
        [Dispatch("ones", (A,)), *read_between_writes("unneeded")], second=[Dispatch("ones", (A,))]
    ),
    "after_a_wait": then([bump(A)], Wait(), second=[barrier("unneeded"), bump(A)]),
    "after_a_poll": then([bump(A)], Wait(polls=True), second=[barrier("unknown poll"), bump(A)]),
    "poll_alone": then([bump(A)], Wait(polls=True), second=[bump(A)]),
    "after_a_semaphore": then(
        [bump(A)],
        second=[barrier("unneeded"), bump(A)],
        signals=(("s", 0, p.ALL),),
        waits=(("s", 0, p.COMPUTE),),
        queue=1,
    ),
    "after_a_semaphore_for_other_stages": then(
        [bump(A)],
        second=[barrier("needed", Masks(p.TRANSFER, 0, p.COMPUTE, p.READ | p.WRITE)), bump(A)],
        signals=(("s", 0, p.ALL),),
        waits=(("s", 0, p.TRANSFER),),
        queue=1,
    ),
    "before_a_signal_of_other_stages": then(
        [Fill(A), barrier("needed", FILL_TO_SHADER)],
        second=[bump(A)],
        signals=(("s", 0, p.COMPUTE),),
        waits=(("s", 0, p.ALL),),
        queue=1,
    ),
    "wait_submitted_before_its_signal": [
        Record("1", [bump(A)]),
        Record("2", [barrier("unneeded"), bump(A)]),
        Submit(("2",), queue=1, waits=(("line", 1, p.ALL),)),
        Submit(("1",), signals=(("line", 2, p.ALL),)),
    ],
    "needed_only_the_second_time": [Record("loop", [barrier("needed"), bump(A)]), Submit(("loop",)), Submit(("loop",))],
    "unneeded_every_time": [Record("loop", [barrier("unneeded"), bump(A)]), *[Submit(("loop",)), Wait()] * 2],
    "secondary_needed_in_one_primary": [
        Record("inner", [barrier("needed"), bump(A)], is_secondary=True),
        *then([bump(B), Execute("inner")], Wait(), second=[bump(A), Execute("inner")]),
    ],
    "descriptors_changed_after_recording": [
        Record("loop", [bump(A), barrier("needed"), Dispatch("bump", (), late_set="late")]),
        *(each for place in (B, A, C) for each in (p.Update("late", "bump", (place,)), Submit(("loop",)), Wait())),
    ],
    "addresses": once(
        *(step(A, B), barrier("unneeded 1"), step(A, C), barrier("unknown addresses 1"), Dispatch("chase", (B,))),
        *(barrier("unknown addresses 2"), step(A, D), barrier("unneeded 2"), step(A, E)),
    ),
    "addresses_and_buffer_barriers": once(
        Dispatch("chase", (B,)),
        barrier("unknown addresses 1", USUAL._replace(place=A)),
        bump(A),
        barrier("unknown addresses 2", USUAL._replace(place=B)),
        bump(B),
    ),
    "addresses_after_another_stage": once(
        Fill(B),
        barrier("unknown addresses 1", FILL_TO_SHADER),
        bump(A),
        barrier("unknown addresses 2"),
        Dispatch("chase", (B,)),
    ),
    "addresses_and_other_kinds_of_read": once(
        Fill(B),
        barrier("unknown addresses 1", FILL_TO_SHADER._replace(dst_access=p.MEMORY_READ)),
        barrier("unknown addresses 2", FILL_TO_SHADER._replace(dst_access=p.UNIFORM_READ | p.READ | p.WRITE)),
        Dispatch("chase", (B,)),
    ),
    "addresses_for_the_host": then([Dispatch("chase", (B,))], Wait(), second=[barrier("unknown host", TO_HOST)]),
    "addresses_before_a_wait": then([Dispatch("chase", (B,))], Wait(), second=[barrier("unneeded"), bump(B)]),
    "unbounded_array": once(bump(A), barrier("unknown arrays"), Dispatch("pick", (B,))),
    "render_pass": once(
        *(step(A, B), barrier("unneeded"), step(A, C), barrier("unknown pass 1")),
        *(barrier("unknown pass 2", Masks(p.COMPUTE, p.WRITE, p.FRAGMENT, p.READ)), p.EmptyPass()),
    ),
    "race": once(step(A, B), step(B, C)),
    "race_with_wrong_masks": once(Fill(A), barrier("unknown race"), bump(A)),
    "race_between_queues": then([step(A, B)], second=[step(C, A)], signals=(), queue=1),
    "guard_after_a_race": once(bump(Place("b", 0, 2)), step(Place("b"), A), barrier("needed"), step(Place("b"), B)),
    "older_writer_after_a_race": once(
        Fill(A), Dispatch("ones", (A,)), barrier("needed 1", FILL_TO_SHADER), barrier("needed 2"), step(A, B)
    ),
}
RACES = {
    ("race/step", "race/step", "read after write"),
    ("fill buffer", "race_with_wrong_masks/bump", "read after write"),
    ("race_between_queues/step", "race_between_queues/step", "write after read"),
    ("guard_after_a_race/bump", "guard_after_a_race/step", "read after write"),
    ("fill buffer", "older_writer_after_a_race/ones", "write after write"),
}


def labelled(name, steps):
    def own(command):
        return command._replace(label=f"{name}: {command.label}") if isinstance(command, Barrier) else command

    return p.Program(
        name,
        [each._replace(commands=[*map(own, each.commands)]) if isinstance(each, Record) else each for each in steps],
    )


PROGRAMS = [labelled(name, steps) for name, steps in CASES.items()]


# One test, since all cases come from one run, which each worker would repeat.
def test_barriers_get_their_known_verdicts_and_explanations(programs, tmp_path):
    environment = newer_driver().environment(programs, faults=["many-queues"])
    _, dependencies = play_checked(PROGRAMS, environment, tmp_path, apart=True)
    found = {
        label: [verdict, each["reason"]] if verdict == "unknown" else [verdict]
        for label, (verdict, each) in verdicts_in(dependencies).items()
        if label != "setup"
    }
    records = [each for program in PROGRAMS for each in program.steps if isinstance(each, Record)]
    labels = [each.label for record in records for each in record.commands if isinstance(each, Barrier)]
    assert found == {label: [word for word in label.split()[1:] if not word.isdigit()] for label in labels}
    assert {(each["earlier"], each["later"], each["reason"]) for each in dependencies["missing"]} == RACES
    assert dependencies["unknown"] == sum("unknown" in label for label in labels)

    def facts(label, *keys):
        return [verdicts_in(dependencies)[label][1][key] for key in keys]

    assert facts("independent: unneeded", "earlier", "later", "count") == ["independent/step", "independent/step", 1]
    assert sum(each["count"] for each in dependencies["unneeded"] if "every_time" in each["label"]) == 2
    assert facts("write_after_read: needed", "reason") == ["write after read"]
    assert facts("write_after_write: needed", "reason") == ["write after write"]
    assert facts("ownership: needed", "reason") == ["ownership transfer"]
    assert facts("transition_alone: needed", "reason") == ["layout transition"]
    assert facts("host_reads: needed", "earlier", "later") == ["host_reads/bump", "(host)"]
    assert facts("overlap_of_one_slot: needed", "range") == [
        {"resource": "binding 0 (data)", "offset": 256, "size": 256}
    ]
    assert facts("other_stage: needed", "earlier", "later") == ["fill buffer", "other_stage/bump"]
    assert facts("indirect: needed", "range") == [{"resource": "indirect arguments", "offset": 0, "size": 12}]
    (advice,) = facts("wider_after_a_read: wider", "would_do")
    assert advice["src_access"] == advice["dst_access"] == ["SHADER_WRITE"]
    assert facts("wider: wider", "would_do") == [
        {
            "src_stages": ["COMPUTE_SHADER"],
            "src_access": ["SHADER_WRITE"],
            "dst_stages": ["COMPUTE_SHADER"],
            "dst_access": ["SHADER_READ"],
        }
    ]
