import json
import threading
import weakref

import pytest

import pyautograd as torch
from pyautograd.autograd.profiler import EventList, FunctionEvent, profile, record_function
from tests.autograd.helpers import FailsInBackward, Square, collector_off, leaf


def names(events):
    return [event.name for event in events]


def find(profiler, name):
    return next(event for event in profiler.function_events if event.name == name)


def invented_events():
    spans = [("outer", 0, 0, 100), ("a", 0, 10, 30), ("b", 0, 15, 20), ("a", 0, 40, 80)]
    spans.append(("elsewhere", 1, 20, 2020))
    events = EventList(FunctionEvent(number, *span) for number, span in enumerate(spans))
    events._populate_cpu_children()
    return events


def test_operators_are_recorded_in_order_and_only_inside_the_block():
    x = leaf()
    with profile(use_kineto=torch.autograd.kineto_available()) as profiler:
        assert torch.autograd._profiler_enabled()
        y = x * 2 + 4
        y.mul_(x)
    y.sin()
    assert not torch.autograd._profiler_enabled()
    top_level = [event for event in profiler.function_events if event.cpu_parent is None]
    assert names(top_level) == ["aten::mul", "aten::add", "aten::mul_"]
    assert top_level[0].time_range.end <= top_level[1].time_range.start


def test_functions_nodes_and_ranges_nest():
    x = leaf()
    with profile() as profiler, record_function("step"):
        Square.apply(x).sum().backward()
    assert find(profiler, "Square").cpu_parent.name == "step"
    assert names(find(profiler, "Square").cpu_children) == ["aten::mul"]
    assert "aten::mul" in names(find(profiler, "SquareBackward").cpu_children)
    assert any("AccumulateGrad" in name for name in names(profiler.function_events))


def test_sequence_numbers_tie_backward_to_forward():
    x = leaf()
    with profile() as profiler:
        x.detach().cos()
        y = Square.apply(x.sin())
        y.sum().backward()
    number = lambda name: find(profiler, name).sequence_nr
    assert number("aten::sin") == number("SinBackward0") >= 0
    assert number("Square") == number("SquareBackward") == y.grad_fn._sequence_nr()
    assert number("aten::sum") == number("SumBackward0") > number("Square")
    assert number("aten::cos") == number("aten::mul") == -1


@pytest.mark.parametrize("record_shapes", [False, True])
def test_shapes_are_recorded_on_request(record_shapes):
    matrix, x = torch.ones(2, 3, dtype=torch.float64), leaf()
    with profile(record_shapes=record_shapes) as profiler:
        Square.apply(matrix * x).sum().backward()
    shapes = [find(profiler, n).input_shapes for n in ("aten::mul", "Square", "SquareBackward")]
    assert shapes == ([[[2, 3], [3]], [[2, 3]], [[2, 3]]] if record_shapes else [[], [], []])


def test_averages_group_by_name_shape_or_caller():
    small, large = torch.ones(1), torch.ones(2)
    with profile(record_shapes=True, with_stack=True) as profiler:
        small.sin(), small.sin(), small.sin()
        large.sin(), small.sin()
    counts = lambda **by: [row.count for row in profiler.key_averages(**by)]
    assert counts() == [5]
    assert counts(group_by_input_shape=True) == [4, 1]
    assert counts(group_by_stack_n=1) == [3, 2]
    assert profiler.total_average().count == 5
    assert "[[2]]" in profiler.key_averages(group_by_input_shape=True).table()
    assert "test_averages_group_by_name_shape_or_caller" in profiler.table()


def test_self_time_leaves_out_nested_events_of_the_same_thread():
    events = invented_events()
    assert [event.self_cpu_time_total for event in events] == [40, 15, 5, 40, 2000]
    assert events.self_cpu_time_total == 2100
    a = events.key_averages()[1]
    assert (a.key, a.count, a.cpu_time_total, a.self_cpu_time_total) == ("a", 2, 60, 55)
    assert a.cpu_time == 30


def test_the_table_sorts_limits_and_formats():
    averages = invented_events().key_averages()
    lines = averages.table(sort_by="self_cpu_time_total", row_limit=2, header="Run").splitlines()
    assert lines[0] == "Run"
    assert [line.split() for line in lines[4:-2]] == [
        ["elsewhere", "95.24%", "2.000ms", "95.24%", "2.000ms", "2.000ms", "1"],
        ["a", "2.62%", "55.000us", "2.86%", "60.000us", "30.000us", "2"],
    ]
    assert lines[-1] == "Self CPU time total: 2.100ms"
    assert "0.055ms" in averages.table(time_unit="ms")
    assert "els... " in averages.table(max_name_column_width=6)
    top_level = invented_events().table(top_level_events_only=True).splitlines()[3:-2]
    assert [line.split()[0] for line in top_level] == ["outer", "elsewhere"]
    with pytest.raises(AttributeError, match="cpu_time_total"):
        averages.table(sort_by="speed")
    with pytest.raises(ValueError, match="time_unit"):
        averages.table(time_unit="h")


def test_names_stay_text_in_the_trace_and_the_table(tmp_path):
    name = 'a "quoted" \\ name\n\x1b[2J</script> é \ud800'
    x = leaf()
    with profile(record_shapes=True) as profiler, record_function(name):
        y = x.sin()
    profiler.export_chrome_trace(tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    outer, inner = (entry for entry in entries if entry["ph"] == "X")
    assert (outer["name"], inner["name"]) == (name, "aten::sin")
    assert outer["ts"] <= inner["ts"]
    assert inner["dur"] <= outer["dur"]
    assert inner["args"] == {"Sequence number": y.grad_fn._sequence_nr(), "Input Dims": [[3]]}
    rows = profiler.table().splitlines()[3:-2]
    assert len(rows) == 2
    assert rows[0].isprintable()


def test_record_function_decorates_and_recurses():
    @record_function("countdown")
    def countdown(n):
        return countdown(n - 1) if n else "done"

    assert countdown(1) == "done"
    with profile() as profiler:
        countdown(2)
    first, second, third = profiler.function_events
    assert (third.cpu_parent, second.cpu_parent) == (second, first)


def test_ranges_may_overlap_each_other_and_the_profile():
    before, first, second, after = map(record_function, ["before", "first", "second", "after"])
    before.__enter__()
    with profile() as profiler:
        before.__exit__(None, None, None)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        after.__enter__()
    after.__exit__(None, None, None)
    assert names(profiler.function_events) == ["first", "second", "after"]
    assert all(event.cpu_time_total >= 0 for event in profiler.function_events)


def test_failed_calls_are_recorded_and_end_the_profile():
    x = leaf(1.0)
    with pytest.raises(KeyError), profile() as profiler:
        FailsInBackward.apply(x).backward()
    assert "FailsInBackwardBackward" in names(profiler.function_events)
    assert not torch.autograd._profiler_enabled()


def test_other_threads_are_not_recorded():
    def work():
        with record_function("elsewhere"):
            leaf().sin()

    with profile() as profiler:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert list(profiler.function_events) == []


def test_profiles_nest_and_mix_with_anomaly_mode():
    x = leaf()
    with profile() as outer, torch.autograd.set_detect_anomaly(True):
        with profile() as inner:
            x.sin()
        x.cos().sum().backward()
    assert names(inner.function_events) == ["aten::sin"]
    assert names(outer.function_events)[:2] == ["aten::sin", "aten::cos"]
    assert "aten::isnan" not in names(outer.function_events)


def test_a_profile_keeps_no_tensor_alive():
    with collector_off(), profile(record_shapes=True, with_stack=True):
        x = leaf()
        Square.apply(x).sum().backward()
        gone = weakref.ref(x)
        del x
        assert gone() is None


def test_a_disabled_profile_records_nothing():
    with profile(enabled=False) as profiler:
        assert not torch.autograd._profiler_enabled()
    assert profiler is None


def test_misuse_is_refused():
    profiler = profile()
    with pytest.raises(RuntimeError, match="finished"):
        profiler.key_averages()
    with profiler:
        pass
    with pytest.raises(RuntimeError, match="once"), profiler:
        pass
    with pytest.raises(TypeError, match="str"):
        record_function(3)


@pytest.mark.parametrize("option", ["use_cuda", "use_kineto", "profile_memory", "with_flops"])
def test_unsupported_options_are_refused_only_when_set(option):
    profile(**{option: False})
    with pytest.raises(NotImplementedError, match=option):
        profile(**{option: True})
