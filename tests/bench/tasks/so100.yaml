# Menagerie's SO-ARM100 brings its jaw to a goal. Give its scene.xml as --model.
episode-steps: 100
action-scale: 1
command:
  goal: -0.1:0.1, -0.3:-0.18, 0.1:0.25
observe: [angles, speeds, last_action]
param:
  kp: 30:60
  mass:Fixed_Jaw: times 1:3
reward:
  norm(Fixed_Jaw.pos - goal): -10
penalty:
  action - last_action: 0.1
