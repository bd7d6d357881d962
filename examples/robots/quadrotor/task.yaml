# A quadrotor rights itself from a throw, and then chases a point that keeps moving.
model: model.xml
steps: 2e6
episode-steps: 150
history: 2

# The point goes round a centre. With no swing it is a place to hover at.
command:
  centre: -0.5:0.5, -0.5:0.5, 1:2
  swing: -0.5:0.5, -0.5:0.5, -0.3:0.3
zero-share: {swing: 0.1}
start: {root.tilt: 0.3:1.5, root.yaw: -0.5:0.5, root.speed: -1:1}

let:
  phase: 1.5 * time + [0, pi / 2, 0]
  miss: centre + swing * sin(phase) - frame.pos
  slip: 1.5 * swing * cos(phase) - root.speed[0:3]
  distance: norm(miss)

# Its pose and velocity come from motion capture, and its turning rate from a gyro.
observe: [miss, slip, root.attitude, frame.spin, last_action]
set: {noise:frame.pos: 0.002, noise:root.speed: 0.02, noise:frame.spin: 0.02}

# What a search tunes on the real one, and what the policy must simply bear.
param:
  mass:frame: 0.027:0.036
  lag: 0.03:0.08
vary:
  gain:*: times 0.97:1.03

# It has crashed when it reaches the floor.
alive:
  frame.pos[2]: 0:5
reward:
  exp(-distance / 0.2): 1
  exp(-distance): 1
  exp(-norm(frame.spin) / 5): 0.6
  exp(-abs(root.attitude[3]) / 0.2): 0.3
penalty:
  action - last_action: 0.05

# The stand-in real one is heavy, with slow rotors. Its radio is late, and its battery is off centre.
truth: 0.8, 0.7
real: delay=0.01,com:frame[0]=plus0.0005,action_noise=0.002
