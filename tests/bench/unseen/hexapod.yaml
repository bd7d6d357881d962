# Eighteen actions at 25 Hz, on a joystick. It has no clock, and no gait is asked for.
model: hexapod.xml
period: 0.04
episode-steps: 250
action-scale: 0.5
command:
  stick: -0.4:0.4, -0.2:0.2, -0.8:0.8 @5
let:
  error: norm(trunk.vel[0:2] - stick[0:2])
observe: [trunk.spin, trunk.gravity, angles, speeds, last_action, stick]
param: {friction: 0.5:1.2}
alive: {"trunk.pos[2]": 0.04:1}
reward:
  exp(-error / 0.2): 2
  exp(-abs(trunk.spin[2] - stick[2]) / 0.5): 1
penalty:
  action - last_action: 0.02
  trunk.gravity[0:2]: 5
