"""upn play: pages, videos and the window. Pictures are tiny, since a processor draws them."""

import ast
import math
import os
import re
import shutil
import struct
import subprocess
import unittest

from tools import ARM, BUILD, FIXTURES, TRAINED, ToolTest

# A red puck on two rails, turned a quarter so that its own x is the world's y.
PUCK = """<mujoco><option timestep="0.01"/>{assets}<worldbody>
  <geom type="plane" size="0 0 1" contype="0" conaffinity="0"/>
  <body name="the-puck" pos="0 0 0.2" euler="0 0 90">
    <joint name="a" type="slide" axis="1 0 0" damping="20"/>
    <joint name="b" type="slide" axis="0 1 0" damping="20"/>
    <geom size="0.15" mass="1" rgba="1 0 0 1"/>{geoms}
  </body></worldbody>
  <actuator><motor joint="a" ctrllimited="true" ctrlrange="-1 1"/></actuator></mujoco>"""
TASK = ["--param", "mass:the-puck=1:2", "--episode-steps", 10, "--command", "goal=-1:1,-1:1"]
PLACE = ["--let", "miss=2 * goal - the-puck.pos[0:2]", "--penalty", "miss=1"]


def needs(*programs):
    """Graphics are optional, but not in CI."""
    return unittest.skipUnless(os.environ.get("CI") or all(map(shutil.which, programs)),
                               "`.ci/install graphics screen` installs what this needs")


class PlayTest(ToolTest):
    tool = "upn"

    def train_puck(self, *flags, assets="", geoms=""):
        self.write("puck.xml", PUCK.format(assets=assets, geoms=geoms))
        self.run_tool("train", "--model", "puck.xml", *TASK, *flags, "--steps", 1, "--layers", 4,
                      "--threads", 1, "-o", "p.upn")

    def page(self, policy, *flags):
        """The numbers that the page's script is given."""
        self.run_tool("play", policy, *flags, "-o", "p.html")
        self.html = (self.folder / "p.html").read_text("utf-8")
        literal = re.search(r"parentNode, (\{parts.*)\);\n\}</script>", self.html, re.S)[1]
        return ast.literal_eval(re.sub(r"([a-z]+):", r"'\1':", literal))

    def strokes(self, data, frame):
        """Each as from, to and radius, in metres."""
        numbers = [x * data["radius"] / data["parts"]
                   for x in data["clips"][0][frame][5 + 7 * data["bodies"]:]]
        return [numbers[i:i + 7] for i in range(0, len(numbers), 7)]

    def assert_near(self, got, wanted, tolerance=2e-3):
        self.assertLess(math.dist(got, wanted), tolerance, f"{got} for {wanted}")


class Pages(PlayTest):
    def test_it_shows_the_episodes_that_eval_scores(self):
        self.train_puck(*PLACE, "--vary", "push=1:2", "--vary", "damping:a=10:30")
        hopper = TRAINED / "hopper2.upn"
        for policy, flags in ((hopper, []), (hopper, ["--real", "weak", "--at", "friction=0.3"]),
                              ("p.upn", ["--seed", 5, "--episode-steps", 200]),
                              ("p.upn", ["--truth", 0.9, "--command", "goal=1,2"])):
            scores = self.run_json("eval", policy, *flags, "--episodes", 2, "--each", "--json")
            second = scores["each"][1]
            data = self.page(policy, *flags, "--episode", 2)
            seconds, total = data["clips"][0][-1][:2]
            self.assertAlmostEqual(total, second["return"], delta=0.51 * 0.1 ** data["decimals"])
            self.assertAlmostEqual(seconds, second["steps"] * (0.008 if policy == hopper else 0.02))
        self.assertNotRegex(self.html, "src=|href=|http")

    def test_a_fitted_policy_plays_in_its_fitted_worlds(self):
        self.train_puck(*PLACE, "--penalty", "the-puck.vel=100", "--start", "a.speed=5:5")
        self.run_tool("eval", "p.upn", "--truth", 1, "--episodes", 1, "--log", "trial.csv")
        self.run_tool("fit", "p.upn", "trial.csv", "--threads", 1, "-o", "fitted.upn")
        wanted = self.run_json("eval", "fitted.upn", "--episodes", 1, "--json")["return"]
        self.assertAlmostEqual(self.page("fitted.upn")["clips"][0][-1][1], wanted, delta=0.006)
        self.assertIn("in a fitted world", self.html)
        self.assertGreater(abs(self.page("p.upn")["clips"][0][-1][1] - wanted), 1)
        self.run_tool("report", "fitted.upn", "--threads", 1)

    def test_a_short_clip_still_has_the_whole_return(self):
        self.train_puck(*PLACE)
        whole = self.page("p.upn")["clips"][0]
        self.assertEqual(self.page("p.upn", "--seconds", 0.08)["clips"][0], whole[:3])
        self.assertIn(f"; return {whole[-1][1]:.2f}<", self.html)

    def test_a_place_is_drawn_where_the_difference_is_zero(self):
        self.train_puck(*PLACE, "--reward", "the-puck.pos[2] - 0.1=1",
                        "--penalty", "the-puck.pos - previous(the-puck.pos)=1")
        data = self.page("p.upn", "--command", "goal=0.25,-0.1", "--goal", "[time, 0, 1]")
        own, ball, line = self.strokes(data, -1)
        self.assert_near(own[:6], [0.2, 0, 1] * 2)
        self.assert_near(ball[:6], [0.5, -0.2, 0.2] * 2)
        puck = [x * data["radius"] / data["parts"] for x in data["clips"][0][-1][12:15]]
        self.assert_near(line[:6], puck + ball[:3])
        self.assertIn(">goal 0.25 -0.10<", self.html)

    def test_a_sensor_between_two_parts_marks_the_second(self):
        data = self.page(FIXTURES / "arm-v1.upn", "--model", ARM)
        self.assert_near(self.strokes(data, 0)[0][:3], [0.5, 0, 0.7])

    def test_a_motion_is_drawn_in_the_parts_own_frame(self):
        self.train_puck("--penalty", "'the-puck'.vel[0] - goal[0]=1",
                        "--penalty", "goal[1] - the-puck.spin[2]=1",
                        "--penalty", "the-puck.pos[0] - goal=1")  # which is no one place
        strokes = self.strokes(self.page("p.upn", "--command", "goal=1,-1"), 0)
        self.assertEqual(len(strokes), 4 + 9)
        centre = strokes[0][:3]
        self.assert_near([strokes[0][3 + i] - centre[i] for i in range(3)], [0, 0.4, 0])
        angles = [math.atan2(y - centre[1], x - centre[0])
                  for x, y in (strokes[4][:2], strokes[9][3:5])]
        self.assert_near(angles, [math.pi / 2, math.pi / 2 - 1.2], 0.01)

    def test_a_clip_stops_where_the_simulation_broke(self):
        self.train_puck(*PLACE, "--max-speed", 5)
        data = self.page("p.upn", "--set", "damping=0", "--set", "push=100", "--episode-steps", 500)
        self.assertRegex(self.html, "diverged at [123]")
        self.assertLess(data["clips"][0][-1][0], 3.2)

    def test_a_large_mesh_is_made_small_and_keeps_its_shape(self):
        def point(i, j):
            across, along = math.pi * i / 140, math.pi * j / 140
            out = 0.3 * math.sin(across)
            return [out * math.cos(along), out * math.sin(along), 0.3 * math.cos(across)]
        faces = [struct.pack("<12x9f2x", *point(i, j), *point(*second), *point(*third))
                 for i in range(140) for j in range(280)
                 for second, third in (((i + 1, j), (i + 1, j + 1)), ((i + 1, j + 1), (i, j + 1)))]
        self.write("ball.stl", struct.pack("<80xI", len(faces)) + b"".join(faces))
        show = 'contype="0" conaffinity="0" mass="0"'
        self.train_puck(*PLACE, assets='<asset><mesh name="m" file="ball.stl"/><texture name="t" '
                        'type="2d" builtin="flat" rgb1="0 0 1" rgb2="0 0 1" width="8" height="8"/>'
                        '<material name="blue" texture="t"/></asset>',
                        geoms=f'<geom type="mesh" mesh="m" material="blue" {show}/>'
                              f'<geom type="box" size="1 1 1" group="3" {show}/>')
        data = self.page("p.upn")
        self.assertEqual([(s["kind"], s["rgba"]) for s in data["shapes"][1:]],
                         [("ellipsoid", [1, 0, 0, 1]), ("mesh", [0, 0, 1, 1])])
        vertices, corners = data["meshes"][0]["vertices"], data["meshes"][0]["faces"]
        self.assertTrue(20000 < len(corners) / 3 <= 60000 < len(faces))
        self.assertLess(len(self.html), 1.6e6)
        for i in range(0, len(vertices), 3):
            radius = math.hypot(*vertices[i:i + 3]) * data["radius"] / data["parts"]
            self.assertAlmostEqual(radius, 0.3, delta=0.003)

    def test_a_height_field_becomes_a_mesh(self):
        self.write("hill.bin", struct.pack("<2i6f", 2, 3, 0, 0, 0, 0, 0, 1))
        self.write("puck.xml", PUCK.format(
            assets='<asset><hfield name="h" file="hill.bin" size="2 1 0.1 1"/></asset>',
            geoms="").replace('type="plane" size="0 0 1"', 'type="hfield" hfield="h"'))
        self.run_tool("train", "--model", "puck.xml", *TASK, *PLACE, "--steps", 1, "-o", "p.upn")
        data = self.page("p.upn")
        field = data["meshes"][data["shapes"][0]["mesh"]]
        self.assertEqual(len(field["faces"]), 4 * 3)
        corner = [x * data["radius"] / data["parts"] for x in field["vertices"][-3:]]
        self.assert_near(corner, [2, 1, 0.1])

    def test_a_name_stays_text(self):
        shutil.copy(TRAINED / "hopper2.upn", self.folder / "<i>'.upn")
        self.page("<i>'.upn", "--seconds", 0.1)
        self.assertNotIn("<i>", self.html)

    def test_a_game_plays_on_a_page_and_nowhere_else(self):
        game = TRAINED / "bowling.upn"
        self.assertIn("attempt", self.run_tool("play", game, "-o", "g.html").stdout)
        self.assertIn("<animateTransform", (self.folder / "g.html").read_text("utf-8"))
        self.refused("play", game, status=2, saying="give -o page.html")

    def test_wrong_usage(self):
        self.write("notes.html", "mine")
        self.write("holiday.mp4", b"\0\0\0\x18ftypisom" + bytes(100))
        for flags, saying in ((["-o", "a.avi"], "must end in .mp4, .gif or .html"),
                              (["-o", "notes.html"], "would replace"),
                              (["-o", "holiday.mp4"], "would replace"),
                              (["-o", "a.mp4", "--size", "65x48"], "even"),
                              (["--size", "640"], "as in 640x360"),
                              (["--size", "9000x20"], "4096"),
                              (["--seconds", 1], "is for a file"),
                              (["-o", "a.html", "--at", "friction=9"], "the policy's range"),
                              (["-o", "a.html", "--goal", "x"], "--goal must be a place"),
                              (["-o", "a.html", "--goal", "torzo.pos"], "--goal: ")):
            self.refused("play", TRAINED / "hopper2.upn", *flags, status=2, saying=saying)

    def test_without_graphics_it_starts_and_names_what_to_install(self):
        linked = subprocess.check_output(["ldd", BUILD / "upn"], text=True)
        self.assertNotRegex(linked, "libE?GL|glfw|libX11")
        for name in ("libEGL.so.1", "libglfw.so.3"):
            self.write(name, "no library")
        bare = {**os.environ, "LD_LIBRARY_PATH": str(self.folder), "PATH": ""}
        hopper = TRAINED / "hopper2.upn"
        self.refused("play", hopper, status=1, saying="install libglfw3", env=bare)
        self.refused("play", hopper, "-o", "a.gif", status=1, saying="install libegl1", env=bare)
        self.run_tool("play", hopper, "-o", "a.html", env=bare)


class GraphicsTest(PlayTest):
    def setUp(self):
        super().setUp()
        self.train_puck(*PLACE)

        # Graphics drivers keep memory to the end, which is no leak of ours.
        self.env = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
        self.env["ASAN_OPTIONS"] += ":detect_leaks=0"

    def decode(self, *source, width, height, **options):
        """Each picture as rows of pixels: r for red, g for green, and a dot for anything else."""
        rgb = subprocess.check_output(["ffmpeg", "-v", "error", *source, "-f", "rawvideo",
                                       "-pix_fmt", "rgb24", "-"], **options)
        pixels = "".join("r" if r > g + 80 else "g" if g > r + 50 else "."
                         for r, g in zip(rgb[::3], rgb[1::3]))
        rows = [pixels[i:i + width] for i in range(0, len(pixels), width)]
        return [rows[i:i + height] for i in range(0, len(rows), height)]

    def middle_of(self, colour, picture):
        found = [(x, y) for y, row in enumerate(picture) for x, c in enumerate(row) if c == colour]
        self.assertGreater(len(found), 5, colour)
        return [sum(values) / len(found) for values in zip(*found)]


@needs("ffmpeg")
class Videos(GraphicsTest):
    def test_a_video_shows_the_robot_and_its_goal(self):
        for name, height in (("-a b;$(x)%d:'.mp4", 144), ("a.GIF", 143)):
            self.run_tool("play", "p.upn", "--command", "goal=0,0", "--goal", "[0.25, 0, 0.05]",
                          "--seconds", 0.08, "--size", f"192x{height}", f"--output={name}",
                          env=self.env)
            shutil.copy(self.folder / name, self.folder / "copy")
            pictures = self.decode("-i", self.folder / "copy", width=192, height=height)
            self.assertEqual(len(pictures), 3)

            # The camera follows the puck, and that place is to the right of it, and lower.
            self.assert_near(self.middle_of("r", pictures[-1]), [96, 72], 8)
            x, y = self.middle_of("g", ["." * 130 + row[130:] for row in pictures[-1]])
            self.assertTrue(x > 140 and y > 90, (x, y))

        # It may replace its own video, but only with a whole one.
        again = ["play", "p.upn", "--seconds", 0.01, "--size", "32x32", "-o", "a.GIF"]
        self.write("ffmpeg", "#!/bin/sh\necho GIF89a\nexit 1\n").chmod(0o755)
        self.refused(*again, status=1, saying="could not encode",
                     env={**self.env, "PATH": str(self.folder)})
        self.refused(*again, status=1, saying="needs the program ffmpeg",
                     env={**self.env, "PATH": str(self.folder / "none")})


@needs("ffmpeg", "Xvfb", "xdotool")
class Window(GraphicsTest):
    def start(self, *command):
        process = subprocess.Popen(command, cwd=self.folder, env=self.env, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def send(self, events):
        subprocess.run(["xdotool", *events.split()], env=self.env, check=True, timeout=120)

    def await_episode(self, player, holding):
        lines = (player.stdout.readline() for _ in range(30))
        return next(line for line in lines if holding(line))

    def test_keys_steer_and_the_mouse_pushes(self):
        self.refused("play", "p.upn", status=1, saying="no display", env=self.env)
        screen = self.start("Xvfb", "-displayfd", "1", "-nolisten", "tcp",
                            "-screen", "0", "256x256x24")
        self.env["DISPLAY"] = ":" + screen.stdout.readline().strip()
        player = self.start(*self.command("play", "p.upn", "--size", "256x256"))

        # Left alone, it plays what eval does.
        wanted = self.run_json("eval", "p.upn", "--episodes", 1, "--json")["return"]
        self.assertEqual(player.stdout.readline(), f"Episode 1: return {wanted:.2f}\n")

        # The puck hardly moves, so 10 steps at 2 x (0.3, -0.4) from it cost 10.
        self.send("mousemove 250 128 key h x w w w d d d d Up" + " Right" * 21)
        self.await_episode(player, lambda line: abs(float(line.split()[-1]) + 10) < 0.3)
        self.send("mousemove 128 128 mousedown 1 mousemove 200 128")
        self.await_episode(player, lambda line: "pushed" in line)

        # A drag with the right button moves the view, and the puck with it.
        self.send("mouseup 1 key r space mousemove 100 128 mousedown 3 mousemove 160 128 mouseup 3")
        grab = ["-f", "x11grab", "-draw_mouse", "0", "-video_size", "256x256", "-i",
                self.env["DISPLAY"], "-frames:v", "1"]
        pictures = (self.decode(*grab, width=256, height=256, env=self.env)[0] for _ in range(30))
        self.assertTrue(any(abs(self.middle_of("r", seen)[0] - 188) < 15 for seen in pictures))

        self.send("key Escape")
        self.assertEqual(player.wait(120), 0)
        self.assertIn("Held at the end: --command goal=0.3,-0.4 --at mass:the-puck=2\n",
                      player.stdout.read())
