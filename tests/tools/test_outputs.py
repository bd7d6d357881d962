"""No command of upn, gpbo or paper replaces a file of another kind."""

import shutil
import subprocess

from tools import ARM, BUILD, FIXTURES, RECORDS, ToolTest

POLICY = FIXTURES / "hopper2-v1.upn"
TRAIN = ["--env", "hopper", "--latents", 2, "--steps", 1]
SIZE = ["--points", 2, "--worlds", 2]

# What each command writes, and its words up to the -o.
WRITERS = {
    "policy": ["upn", "train", *TRAIN],
    "table": ["upn", "prior", POLICY, *SIZE],
    "header": ["upn", "export", POLICY],
    "page": ["gpbo", "report", FIXTURES / "gpbo_v1.study"],
}

USERS_FILES = {
    "included file": "<mujocoinclude><body/></mujocoinclude>\n",
    "text mesh": "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n",
    "binary mesh": "\0" * 84,
    "source": "/* A policy for the gripper, by hand. */\nint act(void);\n",
    "notes": "Tuesday: it felt most like world_5.\n",
    "own page": "<!doctype html>\n<html><body>Lab book</body></html>\n",
    "log": "time,elbow\n0,0.5\n0.02,0.6\n",
}


class Outputs(ToolTest):
    def command(self, tool, *args):
        return [str(BUILD / tool), *map(str, args)]

    def samples(self):
        """The bytes of a file of each kind."""
        for kind, words in WRITERS.items():
            self.run_tool(*words, "-o", kind)
        paths = {**{kind: self.folder / kind for kind in WRITERS}, "model": ARM,
                 "study": FIXTURES / "gpbo_v1.study", "record": RECORDS / "hopper2.json",
                 "checkpoint": FIXTURES / "toy-v1.checkpoint"}
        return {**{kind: path.read_bytes() for kind, path in paths.items()},
                **{kind: text.encode() for kind, text in USERS_FILES.items()}}

    def kept(self, path, content, *words):
        """The command is refused at once, and writes nothing."""
        (self.folder / path).parent.mkdir(exist_ok=True)
        self.write(path, content)
        self.refused(*words, status=1 if words[0] == "gpbo" else 2, saying="would replace")
        (self.folder / path).unlink()

    def test_each_output_replaces_its_own_kind_and_no_other(self):
        samples = self.samples()
        for output, words in WRITERS.items():
            for kind, content in [*samples.items(), (output, b"")]:
                with self.subTest(output=output, over=kind):
                    if kind != output:
                        self.kept("out", content, *words, "-o", "out")
                        continue
                    old = self.write("out", content).stat().st_ino
                    self.run_tool(*words, "-o", "out")
                    self.assertNotEqual((self.folder / "out").stat().st_ino, old)
                    self.assertEqual((self.folder / "out").read_bytes(), samples[output])

    def test_files_that_a_command_names_for_itself(self):
        study = (FIXTURES / "gpbo_v1.study").read_bytes()
        run = ["upn", "run", *TRAIN, *SIZE, "-o", "d"]
        for path, words in [
            ("d/prior.csv", run), ("d/report.html", run), ("d/prior.csv.checkpoint", run),
            ("t.checkpoint", [*WRITERS["table"], "-o", "t"]),
            ("d/figures.html", ["paper", "locomotion", "d", "--quick"]),
            ("d/walker5.csv", ["paper", "locomotion", "d", "--quick"]),
            ("d/cheetah2.upn", ["paper", "locomotion", "d", "--quick"]),
            ("d/basketball-nine.csv", ["paper", "bandits", "d", "--quick"]),
            ("d/bowling-dr.upn", ["paper", "bandits", "d", "--quick"]),
            ("d/minitaur.csv", ["paper", "falls", "d", "--quick"]),
            *[("p", ["paper", name, "d", "--quick", "-o", "p"])
              for name in ("locomotion", "bandits", "mso")],
        ]:
            with self.subTest(path=path, command=words[1]):
                self.kept(path, study, *words)

        # A table's checkpoint is not a trainer's.
        self.kept("t.checkpoint", (FIXTURES / "toy-v1.checkpoint").read_bytes(),
                  *WRITERS["table"], "-o", "t")

    def test_a_link_is_judged_by_its_target(self):
        shutil.copy(FIXTURES / "gpbo_v1.study", self.folder / "real.study")
        (self.folder / "t.csv").symlink_to("real.study")
        self.refused(*WRITERS["table"], "-o", "t.csv", status=2, saying="would replace the study")

    def test_a_stream_is_written_to_whatever_it_holds(self):
        with open(self.write("log", "Tuesday\n"), "a") as log:
            self.run_tool(*WRITERS["table"], "-o", "/dev/stdout", stdout=log)
        self.assertIn("Tuesday\nfriction,foot_mass,world_1", (self.folder / "log").read_text())
        self.run_tool(*WRITERS["table"], "-o", "/dev/null", stdout=subprocess.DEVNULL)
        self.assertEqual([path.name for path in self.files()], ["log"])
