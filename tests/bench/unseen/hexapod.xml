<!-- A hexapod of 2.3 kg on hobby servos. Only its feet collide. -->
<mujoco model="hexapod">
  <compiler autolimits="true"/>
  <option timestep="0.01"/>
  <default>
    <joint axis="0 1 0" range="-70 70" armature="0.005" damping="0.2"/>
    <geom type="capsule" size="0.012" contype="0" conaffinity="0" mass="0.06"/>
    <position kp="8" ctrlrange="-1.2 1.2" forcerange="-1.5 1.5"/>
    <default class="coxa"><geom fromto="0 0 0  0.05 0 0"/></default>
    <default class="femur"><geom fromto="0 0 0  0.08 0 0.02"/></default>
    <default class="tibia"><geom fromto="0 0 0  0.02 0 -0.13"/></default>
    <default class="foot"><geom type="sphere" pos="0.02 0 -0.13" mass="0.005" conaffinity="1"/></default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="1"/>
    <body name="trunk" pos="0 0 0.125">
      <freejoint name="root"/>
      <geom type="box" size="0.13 0.07 0.02" mass="1.2"/>
      <body name="FL_coxa" pos="0.12 0.06 0" euler="0 0 50">
        <joint name="FL_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="FL_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="FL_knee"/><geom class="tibia"/><geom name="FL" class="foot"/></body>
        </body>
      </body>
      <body name="ML_coxa" pos="0 0.09 0" euler="0 0 90">
        <joint name="ML_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="ML_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="ML_knee"/><geom class="tibia"/><geom name="ML" class="foot"/></body>
        </body>
      </body>
      <body name="RL_coxa" pos="-0.12 0.06 0" euler="0 0 130">
        <joint name="RL_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="RL_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="RL_knee"/><geom class="tibia"/><geom name="RL" class="foot"/></body>
        </body>
      </body>
      <body name="FR_coxa" pos="0.12 -0.06 0" euler="0 0 -50">
        <joint name="FR_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="FR_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="FR_knee"/><geom class="tibia"/><geom name="FR" class="foot"/></body>
        </body>
      </body>
      <body name="MR_coxa" pos="0 -0.09 0" euler="0 0 -90">
        <joint name="MR_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="MR_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="MR_knee"/><geom class="tibia"/><geom name="MR" class="foot"/></body>
        </body>
      </body>
      <body name="RR_coxa" pos="-0.12 -0.06 0" euler="0 0 -130">
        <joint name="RR_sweep" axis="0 0 1"/><geom class="coxa"/>
        <body pos="0.05 0 0">
          <joint name="RR_lift"/><geom class="femur"/>
          <body pos="0.08 0 0.02"><joint name="RR_knee"/><geom class="tibia"/><geom name="RR" class="foot"/></body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="FL_sweep"/><position joint="FL_lift"/><position joint="FL_knee"/>
    <position joint="ML_sweep"/><position joint="ML_lift"/><position joint="ML_knee"/>
    <position joint="RL_sweep"/><position joint="RL_lift"/><position joint="RL_knee"/>
    <position joint="FR_sweep"/><position joint="FR_lift"/><position joint="FR_knee"/>
    <position joint="MR_sweep"/><position joint="MR_lift"/><position joint="MR_knee"/>
    <position joint="RR_sweep"/><position joint="RR_lift"/><position joint="RR_knee"/>
  </actuator>
</mujoco>
