# Seven actions at 100 Hz, to a goal that jumps every 2 s.
model: long_arm.xml
period: 0.01
episode-steps: 400
action-scale: 1
command:
  goal: 0.35:0.65, -0.3:0.3, 0.2:0.6 @2
let:
  error: norm(tip.pos - goal)
observe: [angles, speeds, last_action, goal]
param: {mass:hand: 0.5:3}
reward: {error: -1}
penalty: {action - last_action: 0.05}
