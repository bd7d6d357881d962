# Gymnasium's Ant runs along x, as its own environment asks. Give its ant.xml as --model.
period: 0.05
episode-steps: 200
param:
  friction: 0.5:1.5
  mass:torso: times 0.5:2
alive:
  root[2]: 0.2:1
reward:
  root.speed[0]: 1
penalty:
  action: 0.5
