"""Exports and imports against ONNX's own checker, and against ONNX Runtime."""

import json
import math
import os
import random
import unittest

import test_upn_firmware as firmware
from test_upn_import import MODEL, NETS, TASK, UNIT, Imported, needs_onnx
from tools import FIXTURES, RECORDS, ROOT, TRAINED

try:
    import numpy as np
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper
except ImportError:
    if os.environ.get("CI"):
        raise
    onnx = None
needs_runtime = unittest.skipUnless(onnx, "needs ONNX Runtime: run `.ci/install peers`")


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Exported(Imported):
    def export_onnx(self, policy="p.upn"):
        self.exported = self.run_json("export", policy, "-o", "p.onnx", "--json")
        self.model = onnx.load(self.folder / "p.onnx")
        onnx.checker.check_model(self.model, full_check=True)
        self.session = session_of(self.model)
        self.widths = {each.name: each.shape[1] for each in self.session.get_inputs()}

    def run_onnx(self, *episodes):
        """Plays episodes as one batch. Rows and answers are those of the C header's program."""
        memory = np.zeros((len(episodes), self.widths.get("memory", 0)), np.float32)
        answers = []
        for rows in np.array(episodes, float).swapaxes(0, 1):
            obs, theta = np.split(rows[:, 1:].astype(np.float32), [self.widths["obs"]], axis=1)
            given = {"obs": obs, "theta": theta, "memory": memory}
            control, *kept, bad = self.session.run(None, {key: given[key] for key in self.widths})
            memory = kept[0] if kept else memory
            answers.append(np.hstack([bad, control]))
        return np.array(answers).swapaxes(0, 1)


@needs_onnx
@needs_runtime
class Exports(Exported):
    def test_it_gives_the_simulator_s_controls(self):
        for flags in (
                firmware.EVERYTHING, ["--observe", ",".join(firmware.OPERATORS)],
                ["--algo", "dr", "--param", "mass:hull=3:5", "--history", 1,
                 "--activation", "swish", "--observe", "root,root.speed,angles"],
                [*firmware.CLOCK, "--period", 1 / 30, "--observe", "clock,time,last_action"],
                ["--action-scale", 0.3, "--activation", "tanh", "--observe", "angles,gyro"]):
            self.train(*flags)
            self.export_onnx()
            self.inputs = self.exported["inputs"]
            rows, controls = self.episodes(3)
            answers = self.run_onnx(*np.split(np.array(rows), 3)).reshape(360, 3)
            self.assertEqual(set(answers[:, 0]), {0})
            self.assertLess(abs(answers[:, 1:] - controls).max(), 1e-5, flags)
            self.assertGreater(np.ptp(answers[:, 2]), 0.02)

    def compare_with_the_header(self, episodes):
        self.export()
        self.export_onnx()
        got = self.run_onnx(*episodes)
        wanted = np.array(self.act(row for rows in episodes for row in rows)).reshape(got.shape)
        np.testing.assert_array_equal(got[..., 0], wanted[..., 0])
        np.testing.assert_allclose(got[..., 1:], wanted[..., 1:], rtol=0, atol=1e-5)
        for control, limits in zip(np.moveaxis(got[..., 1:], -1, 0), self.exported["outputs"]):
            self.assertGreaterEqual(float(control.min()), limits["low"])
            self.assertLessEqual(float(control.max()), limits["high"])
        return got

    def test_bad_inputs_are_treated_as_the_header_treats_them(self):
        self.train(*firmware.EVERYTHING, "--command", "gain=1:2")
        self.inputs = self.run_json("export", "p.upn", "-o", "p.onnx", "--json")["inputs"]
        clean, draw = self.episodes(1)[0][:12], random.Random(1)
        wild = [math.nan, math.inf, -math.inf, 3e38, -1e6, 0, 0.1]
        episodes = [[[row[0], *(draw.choice(wild) if draw.random() < 0.05 else sign * x
                                if "attitude" in name else x
                                for name, x in zip([*self.inputs, "theta"], row[1:]))]
                     for row in clean for sign in [draw.choice([-1, 1])]] for _ in range(60)]
        self.assertLessEqual({0, 1, 2, 3}, set(self.compare_with_the_header(episodes)[..., 0].flat))

    def test_stored_policies_of_every_kind(self):
        draw = np.random.default_rng(1)
        for policy in (FIXTURES / "arm-v1.upn", FIXTURES / "quaternion-v1.upn",
                       FIXTURES / "tasks/joints-v2.upn", TRAINED / "walker5.upn",
                       RECORDS / "mso/fair-mso-1.upn",
                       ROOT / "examples/robots/quadruped/policy.upn"):
            self.write("p.upn", policy.read_bytes())
            facts = self.run_json("export", "p.upn", "-o", "p.onnx", "--json")
            self.compare_with_the_header([[
                [step, *draw.normal(0, 0.3, len(facts["inputs"])),
                 *(draw.uniform(each["low"], each["high"]) for each in facts["params"])]
                for step in range(10)]])

    def test_a_built_in_robot_s_speeds_are_clipped_as_its_simulator_clips_them(self):
        self.export_onnx(TRAINED / "walker2.upn")
        slow, at_limit, past = (self.run_onnx([[0, 1.2, *[0] * 15, speed, 5, 0.5]])
                                for speed in (9, 10, 14))
        np.testing.assert_array_equal(at_limit, past)
        self.assertGreater(abs(slow - past).max(), 1e-3)

    def test_a_clock_is_right_after_a_year(self):
        self.train(*firmware.CLOCK, "--observe", "clock")
        self.export_onnx()
        early = self.run_onnx([[step] for step in range(20)])[0]
        memory = np.array([[2**20 - 20, 1499]], np.float32)  # whole beats, just short of a carry
        for wanted in [*early, *early]:
            control, memory, _ = self.session.run(None, {"obs": np.zeros((1, 0), np.float32),
                                                         "memory": memory})
            np.testing.assert_allclose(control[0], wanted[1:], atol=1e-5)
        self.assertEqual(memory[0, 1], 1500)

    def test_the_metadata_says_what_each_number_is(self):
        self.train(*firmware.EVERYTHING)
        self.export_onnx()
        said = {key: json.loads(text)
                for key, text in self.session.get_modelmeta().custom_metadata_map.items()}
        self.assertEqual([each["name"] for each in said["obs"]], self.exported["inputs"])
        self.assertIn("rad/s", said["obs"][0]["meaning"])
        self.assertEqual(said["theta"], [{"name": "mass:hull", "low": 3, "high": 5}])
        self.assertEqual((said["control"][0], said["period"]),
                         ({"name": "a", "low": 0.4, "high": 1}, 0.02))
        ends = [*self.model.graph.input, *self.model.graph.output]
        self.assertEqual([each.name for each in ends if each.doc_string],
                         ["obs", "theta", "memory", "control", "next_memory", "bad_inputs"])

    def test_its_weights_may_be_edited_and_nothing_else(self):
        self.train("--observe", "angles - home,gyro")
        self.export_onnx()
        for name, status in (("net.bias2", 0), (self.model.graph.initializer[-1].name, 1)):
            stored, = (each for each in self.model.graph.initializer if each.name == name)
            stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored) + 1, name))
            onnx.save(self.model, self.folder / "edited.onnx")
            done = self.run_tool("import", "edited.onnx", "-o", "back.upn", status=status)
        self.assertIn("more than its weights has changed", done.stderr)
        rows = [[0, 0.8, 0.1, 0.2, 0.3, 0.4]]
        before = self.run_onnx(rows)
        self.export_onnx("back.upn")
        self.assertGreater(abs(self.run_onnx(rows) - before).max(), 0.3)


class Graph:
    """Builds a graph of 5 inputs, in which each call is a node and an array is a constant."""

    def __init__(self, seed, opset=18):
        self.draw, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.constants = [], []

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        names = []
        for given in inputs:
            if not isinstance(given, str):
                array = np.array(given)
                array = array.astype(np.float32) if array.dtype == float else array
                self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
            names.append(given if isinstance(given, str) else self.constants[-1].name)
        made = [f"v{len(self.nodes)}.{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0] if outputs == 1 else made

    def numbers(self, *shape):
        return self.draw.normal(0, 0.5, shape)

    def gains(self, count):
        return self.draw.uniform(0.5, 2, count) * self.draw.choice([-1, 1], count)

    def dense(self, x, inputs, outputs):
        weights, bias = self.numbers(inputs, outputs), self.numbers(outputs)
        return [lambda: self("Gemm", x, weights.T, bias, transB=1, alpha=0.7, beta=-1.5),
                lambda: self("Gemm", self("Transpose", x), weights, transA=1),
                lambda: self("Add", bias, self("MatMul", x, self("Transpose", weights.T)))
                ][self.draw.integers(3)]()

    def muddle(self, x, width):
        """Something that a plain net can take into its weights."""
        order = self.draw.permutation(width)
        return [lambda: self("Sub", self.numbers(width), x), lambda: self("Neg", x),
                lambda: self("Div", x, self("Sqrt", self("Pow", self.gains(width), 2.0))),
                lambda: self("Mul", self.gains(width), x),
                lambda: self("Gather", x, order - width, axis=-1),
                lambda: self("Slice", x, [-1], [-99], [1], [-1]),
                lambda: self("Concat", *self("Split", x, outputs=2, axis=1, num_outputs=2)[::-1],
                             axis=1),
                lambda: self("Squeeze", self("Unsqueeze", x, [1, -1]), [1, 3]),
                lambda: self("Flatten", self("Reshape", x, [0, -1, 1])),
                lambda: self("BatchNormalization", x, self.gains(width), self.numbers(width),
                             self.numbers(width), abs(self.gains(width)), epsilon=0.1),
                ][self.draw.integers(10)]()

    def model(self, action):
        ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", width])]
                for name, width in (("x", 5), (action, 2))]
        return helper.make_model(helper.make_graph(self.nodes, "net", *ends, self.constants),
                                 opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)


@needs_onnx
@needs_runtime
class Imports(Exported):
    def test_a_net_means_the_same_however_it_is_spelt(self):
        for seed in range(24):
            g, x, width = Graph(seed), "x", 5
            kind = ["Tanh", "Relu", "Elu", "Sigmoid"][seed % 4]
            x = g.muddle(x, 5)
            x = g.muddle(g("Min", g("Max", x, -abs(g.gains(5))), 0.8) if seed % 3 == 0 else x, 5)
            for hidden in (7, 4, 6)[:seed // 6]:
                x = g.muddle(g.dense(x, width, hidden), hidden)
                x = g.muddle(g("Mul", g(kind, x), x) if kind == "Sigmoid" else g(kind, x), hidden)
                width = hidden
            x = g.muddle(g.dense(x, width, 2), 2)
            model = g.model(g("Neg", g("Tanh", x)) if seed % 5 < 2 else g("Clip", x, -1.0, 1.0))
            onnx.save(model, self.folder / "net.onnx")

            self.run_tool("import", "net.onnx", *TASK, *UNIT, "-o", "p.upn")
            self.export_onnx()
            inputs = g.numbers(30, 5).astype(np.float32)
            wanted, = session_of(model).run(None, {"x": inputs})
            got = self.session.run(None, {"obs": inputs})[0]
            np.testing.assert_allclose(got, wanted, atol=2e-5, rtol=0, err_msg=f"seed {seed}")

    def test_what_a_plain_net_cannot_do_is_refused_by_name(self):
        def between(change):
            return lambda g: g.dense(change(g, g.dense("x", 5, 4)), 4, 2)

        cases = {
            **{f"its {kind} node": between(lambda g, x, kind=kind: g(kind, x))
               for kind in ("LeakyRelu", "Selu", "Softplus", "LSTM", "Exp", "Sqrt")},
            "its Tanh node": between(lambda g, x: g("Tanh", g("Relu", x))),
            "its Relu node": between(lambda g, x: g("Relu", x, domain="com.example")),
            "its Add node": between(lambda g, x: g("Add", x, g("Tanh", g.dense(x, 4, 4)))),
            "its Mul node": between(lambda g, x: g("Mul", x, g("Sigmoid", g("Mul", x, 1.702)))),
            "its Div node": between(lambda g, x: g("Div", 1.0, g("Tanh", x))),
            "an alpha that is not 1": between(lambda g, x: g("Elu", x, alpha=0.5)),
            'an attribute "slope"': between(lambda g, x: g("Relu", x, slope=0.1)),
            "rounds to something": between(lambda g, x: g("Cast", x, to=onnx.TensorProto.FLOAT16)),
            "Sigmoid between two layers": between(lambda g, x: g("Sigmoid", x)),
            "no activation between": between(lambda g, x: x),
            "both tanh and ReLU": between(lambda g, x: g("Relu", g.dense(g("Tanh", x), 4, 4))),
            "limits a hidden layer": between(lambda g, x: g("Min", g("Relu", x), 6.0)),
            "holds NaN": between(lambda g, x: g("Tanh", g("Add", x, math.nan))),
            "half precision": between(lambda g, x: g("Add", x, np.float16(1))),
            "one chain": lambda g: g.dense(
                g("Concat", "x", g("Tanh", g.dense("x", 5, 3)), axis=1), 8, 2),
            "only one way": lambda g: g.dense(g("Max", "x", 0.5), 5, 2),
            "tanh to its input": lambda g: g.dense(g("Tanh", "x"), 5, 2),
            "ReLU to its action": lambda g: g("Relu", g.dense("x", 5, 2)),
            "runs from -0.5 to 1": lambda g: g("Clip", g.dense("x", 5, 2), -0.5, 1.0),
            "runs from -2 to 2": lambda g: g("Mul", g("Tanh", g.dense("x", 5, 2)), 2.0),
            "past the limit of 2048": lambda g: g.dense(g("Tanh", g.dense("x", 5, 2049)), 2049, 2),
        }
        for saying, build in cases.items():
            g = Graph(1)
            onnx.save(g.model(build(g)), self.folder / "net.onnx")
            self.refused("import", "net.onnx", *TASK, *UNIT, "-o", "p.upn", status=1, saying=saying)

    def test_weights_are_read_only_from_the_net_s_own_folder(self):
        (self.folder / "in").mkdir()
        weights = self.write("weights", (NETS / "rsl-new.onnx.data").read_bytes())
        for place in ("../weights", str(weights)):
            model = onnx.load(NETS / "rsl-new.onnx", load_external_data=False)
            for stored in model.graph.initializer:
                stored.external_data[0].value = place
            self.write("in/net.onnx", model.SerializeToString())
            self.refused("import", "in/net.onnx", *TASK, *UNIT, "-o", "p.upn", status=1,
                         saying="outside its own folder")

    def test_wide_actions_drive_the_robot_as_the_net_itself_would(self):
        """The exported policy keeps its own last action and history. Here they are kept by hand."""
        net = session_of(onnx.load(NETS / "rsl-old.onnx"))
        for seen in (["--observe", "gyro,last_action"],
                     ["--observe", "nod", "--history", 1, "--param", "mass:hull=3:5"]):
            self.run_tool("import", NETS / "rsl-old.onnx", *MODEL, *seen, "--action-scale", 0.25,
                          "--clip-actions", 30, "-o", "p.upn")
            self.export_onnx()
            readings = np.random.default_rng(1).normal(0, 3, (20, 3))
            action, rows, wanted = [0, 0], [], []
            for step, now in enumerate(readings):
                if "--history" in seen:
                    rows.append([step, now[0], 4.5])
                    given = [now[0], readings[max(step - 1, 0)][0], *action, 4.5]
                else:
                    rows.append([step, *now])
                    given = [*now, *action]
                action = net.run(None, {"obs": np.array([given], np.float32)})[0][0]
                wanted.append(np.clip([0.9, 0.2] + 0.25 * action, [-1, -2], [1, 2]))
            np.testing.assert_allclose(self.run_onnx(rows)[0, :, 1:], wanted, atol=1e-5)
