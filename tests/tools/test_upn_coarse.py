"""`upn train` on coarse models: what it says, what --exact does, and what a curve changes."""
import unittest

from tools import ToolTest

# Long enough for a coarse model, with two episodes side by side.
HOPPER = ("train", "--env", "hopper", "--steps", 8192, "--envs", 2, "--batch", 256, "--layers", 8)


class Coarse(ToolTest):
    tool = "upn"

    def test_train_says_what_it_chose(self):
        text = self.run_tool(*HOPPER, "-o", "a.upn").stdout
        self.assertRegex(text, r"The first \d+% were on a coarse model, with physics steps of 8 ms "
                               r"for 2, a lighter solver")

    def test_exact_takes_every_step_on_the_true_model(self):
        coarse = self.run_json(*HOPPER, "-o", "a.upn", "--json")
        exact = self.run_json(*HOPPER, "--exact", "-o", "b.upn", "--json")
        self.assertTrue(0 < coarse["coarse"]["steps"] <= 0.9 * coarse["steps"])
        self.assertIsNone(exact["coarse"])
        self.assertNotEqual(coarse["return"], exact["return"])
        self.assertIn("exact yes", self.run_tool("info", "b.upn").stdout)

    def test_neither_threads_nor_a_curve_change_the_policy(self):
        self.run_tool(*HOPPER, "--threads", 1, "-o", "a.upn")
        self.run_tool(*HOPPER, "--threads", 2, "--curve", "b.csv", "-o", "b.upn")
        self.assertEqual((self.folder / "a.upn").read_bytes(), (self.folder / "b.upn").read_bytes())


if __name__ == "__main__":
    unittest.main()
