# A quadruped trots where a joystick says, and stands still when it is let go.
# The ranges of the commands, the noise, the pushes and the physics are those of MuJoCo Playground's Go1.
model: model.xml
steps: 6e6
episode-steps: 1000
action-scale: 0.9

# Speed forward, speed to the left, and turning rate.
command:
  stick: -1.5:1.5, -0.8:0.8, -1.2:1.2 @5
zero-share: {stick: 0.1}
start: {root.yaw: -3.14:3.14, root.speed: -0.5:0.5}

let:
  speed_error: norm(trunk.vel[0:2] - stick[0:2])
  turn_error: abs(trunk.spin[2] - stick[2])
  touching: [FR.touching, FL.touching, RR.touching, RL.touching]
  heights: "[FR.pos[2], FL.pos[2], RR.pos[2], RL.pos[2]] - 0.023"
  knees: "[FR_calf.pos[2], FL_calf.pos[2], RR_calf.pos[2], RL_calf.pos[2]]"
  touchdowns: touching * (1 - previous(touching))

  # A clock beats 2.9 times a second while the stick is held. Diagonal feet rise together, by 8 cm.
  phase: 2 * pi * 2.9 * time
  clock: (norm(stick) > 0.01) * [sin(phase), cos(phase)]
  lift: 0.08 * max(0, clock[0] * [1, -1, -1, 1])

  # The legs that should be down, each 0.3 m long, sweep the ground as fast as the trunk moves.
  stance: clip(0.5 - 2 * clock[0] * [1, -1, -1, 1], 0, 1) / 2
  sweep_back: sum(stance * (speeds[1::3] + speeds[2::3] / 2 + trunk.spin[1]))
  sweep_left: sum(stance * (speeds[0::3] + trunk.spin[0]))
  odometry: 0.3 * [sweep_back, -sweep_left]

  # Each of these is 1 at best, and 0 at worst. A low, wide stance keeps it from tipping.
  trot: exp(-sum(abs(heights - lift)) / 0.15)
  footfall: sum(touching == (lift == 0)) / 4
  posture: exp(-sum((angles[0::3] - [-0.15, 0.15, -0.15, 0.15])^2) - sum((angles - home)[1::3]^2) / 4)
  height: exp(-abs(trunk.pos[2] - 0.265) / 0.08) * clip(min(knees) / 0.08, 0, 1)
  level: exp(-10 * sum(trunk.gravity[0:2]^2) - 0.03 * sum(trunk.spin[0:2]^2) - trunk.vel[2]^2)
  upright: exp(-(norm(trunk.gravity[0:2]) / 0.35)^4)

# It has an IMU and encoders, and no measure of its velocity but the rough one that those give.
observe: [trunk.spin, trunk.gravity, angles - home, speeds, last_action, stick, clock, odometry]
set: {noise:trunk.spin: 0.115, noise:trunk.gravity: 0.029, noise:angles: 0.017, noise:speeds: 0.87}

# Its left side is like its right. In a mirror, these change sign.
mirror: {stick: [1, -1, -1], clock: -1, odometry: [1, -1]}

# What a search tunes on the real one, and what the policy must simply bear.
param:
  friction: 0.4:1
  mass:trunk: plus -1:1
  kp: 30:40
vary:
  mass:*: times 0.9:1.1
  com:trunk: plus -0.05:0.05
  frictionloss:*: times 0.9:1.1
  armature:*: times 1:1.05
  encoder_offset:*: -0.05:0.05
  push:trunk: 0:0.95

# It has fallen at a tilt of 60 degrees, or with a knee on the floor.
alive:
  trunk.gravity[2]: -2:-0.5
  min(knees): 0:1
reward:
  exp(-speed_error): 20
  exp(-speed_error / 0.25): 15
  exp(-turn_error / 0.5): 11
  trot: 7
  footfall: 6
  1 - sum(touchdowns) / 4: 28
  posture: 3
  height: 5
  level: 2
  upright: 15
  min(sum((action - last_action)^2), 10): -0.1

# The stand-in real one is heavy, on a slippery floor. Its soft servos lag, and weaken with speed.
truth: 0.2, 0.9, 0.15
real: lag=0.005,top_speed=30,delay=0.01
