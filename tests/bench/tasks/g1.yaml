# Menagerie's Unitree G1 stays on its feet. It has large meshes, and its policy reads two gyros and
# two accelerometers. Give its scene.xml as --model.
action-scale: 0.3
observe: [sensors, angles - home, speeds]
param:
  friction: 0.4:1
vary:
  com:torso_link: plus -0.02:0.02
alive:
  pelvis.pos[2]: 0.5:1
penalty:
  pelvis.spin: 0.1
