// Plays the clips of one figure, from the numbers that animation.c writes. A pose is seven of them:
// a place, and a quaternion with w first. Lengths are in radii of the view.

const VERTEX_SHADER = `#version 300 es
  uniform vec3 bodyPlace, place, size;
  uniform vec4 bodyTurn, turn;
  uniform mat3 axes;       // the camera's: right, up and ahead
  uniform float stretch;   // how far a capsule's two halves are drawn apart
  uniform float distance, aspect, shadowLevel;
  uniform bool isShadow;
  in vec3 point, normal;
  out vec3 spot, smoothNormal;
  vec3 turned(vec4 q, vec3 v) { return v + 2. * cross(q.yzw, cross(q.yzw, v) + q.x * v); }
  void main() {
    vec3 local = point * size + vec3(0, 0, sign(point.z) * stretch);
    spot = bodyPlace + turned(bodyTurn, place + turned(turn, local));
    smoothNormal = turned(bodyTurn, turned(turn, normal / size));
    if (isShadow)
      spot = vec3(spot.xy + max(spot.z - shadowLevel, 0.) * vec2(-.15, .2), shadowLevel);
    vec3 seen = spot * axes + vec3(0, 0, distance);
    gl_Position = vec4(2.4 * seen.x / aspect, 2.4 * seen.y, seen.z - .1 * distance, seen.z);
  }`;

const FRAGMENT_SHADER = `#version 300 es
  precision highp float;
  uniform mat3 axes;
  uniform vec4 colour;
  uniform vec3 centre;
  uniform float distance, tile;
  uniform bool isGround, isShadow;
  in vec3 spot, smoothNormal;
  out vec4 pixel;
  void main() {
    // The ground is chequered, so that motion shows, and fades into the page.
    if (isGround || isShadow) {
      vec2 wave = sin(3.14159 * (spot.xy + centre.xy) / tile);
      vec2 edge = clamp(wave / (fwidth(wave) + 1e-6), -1., 1.);
      float alpha = (isShadow ? .55 : .2) + .05 * edge.x * edge.y;
      pixel = vec4(colour.rgb, 1) * alpha * (1. - smoothstep(2., 8., length(spot.xy) / distance));
      return;
    }

    // A mesh has no normals, so each face is flat. One light is overhead, and one at the camera.
    vec3 n = normalize(smoothNormal == vec3(0) ? cross(dFdx(spot), dFdy(spot)) : smoothNormal);
    float facing = -dot(n, axes[2]), lit = max(dot(n, vec3(.15, -.2, .97)), 0.);
    pixel = vec4(colour.rgb * (.4 + .4 * abs(facing) + .45 * lit) + .12 * lit * lit, 1) * colour.a;
  }`;

// Triangles from spinning an outline about z. Each of its points is [r, z], and then the normal's.
function spin(outline, sides = 24) {
  const corner = ([r, z, outward, upward], side) => {
    const c = Math.cos(2 * Math.PI * (side + .5) / sides);
    const s = Math.sin(2 * Math.PI * (side + .5) / sides);
    return [r * c, r * s, z, outward * c, outward * s, upward];
  };
  return outline.slice(1).flatMap((next, i) => [...Array(sides).keys()].flatMap(side =>
    [[outline[i], side], [outline[i], side + 1], [next, side + 1],
     [outline[i], side], [next, side + 1], [next, side]].flatMap(at => corner(...at))));
}

// Each kind of shape at a size of 1. The ball's equator is doubled, so that a capsule can stretch.
function unitShapes() {
  const ball = spin([-6, -5, -4, -3, -2, -1, -.01, .01, 1, 2, 3, 4, 5, 6].map(i => {
    const r = Math.cos(i * Math.PI / 12), z = Math.sin(i * Math.PI / 12);
    return [r, z, r, z];
  }));
  return {
    ellipsoid: ball,
    capsule: ball,
    cylinder: spin([[0, -1, 0, -1], [1, -1, 0, -1], [1, -1, 1, 0],
                    [1, 1, 1, 0], [1, 1, 0, 1], [0, 1, 0, 1]]),
    box: spin([[0, -1, 0, 0], [Math.SQRT2, -1, 0, 0], [Math.SQRT2, 1, 0, 0], [0, 1, 0, 0]], 4),
    plane: spin([[Math.SQRT2, 0, 0, 0], [0, 0, 0, 0]], 4),
  };
}

// Returns a function that draws one frame on `gl`.
function makePainter(gl, data) {
  const program = gl.createProgram();
  for (const [type, text] of [[gl.VERTEX_SHADER, VERTEX_SHADER],
                              [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, text);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  const places = {}, at = name => places[name] ??= gl.getUniformLocation(program, name);
  const set = values => Object.entries(values).forEach(([name, value]) =>
    gl[`uniform${value.length ?? 1}fv`](at(name), value.length ? value : [+value]));

  // Send each shape's triangles to the graphics card, as points and normals.
  const upload = numbers => {
    const array = gl.createVertexArray();
    gl.bindVertexArray(array);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(numbers), gl.STATIC_DRAW);
    ['point', 'normal'].forEach((name, i) => {
      gl.enableVertexAttribArray(gl.getAttribLocation(program, name));
      gl.vertexAttribPointer(gl.getAttribLocation(program, name), 3, gl.FLOAT, false, 24, 12 * i);
    });
    return {array, count: numbers.length / 6};
  };
  const scaled = numbers => numbers.map(x => x / data.parts);
  const units = Object.fromEntries(Object.entries(unitShapes()).map(([k, v]) => [k, upload(v)]));
  const meshes = data.meshes.map(({vertices, faces}) =>
    upload(faces.flatMap(v => [...scaled(vertices.slice(3 * v, 3 * v + 3)), 0, 0, 0])));
  const unit = q => q.map(x => x / (Math.hypot(...q) || 1));
  const shapes = data.shapes.map(shape => ({...shape, pose: scaled(shape.pose)}));

  function draw({kind, mesh, size: [x, y, z], pose, rgba}, body, centre) {
    const {array, count} = meshes[mesh] ?? units[kind];
    set({bodyPlace: centre.map((c, i) => body[i] - c), bodyTurn: unit(body.slice(3)),
         place: pose.slice(0, 3), turn: unit(pose.slice(3)), colour: rgba,
         stretch: kind == 'capsule' ? z : 0, isGround: kind == 'plane',
         size: {mesh: [1, 1, 1], capsule: [x, x, x], plane: [x, y, 1]}[kind] ?? [x, y, z]});
    gl.bindVertexArray(array);
    gl.drawArrays(gl.TRIANGLES, 0, count);
  }

  // A stroke is a capsule, turned from z by the shortest way. A ball can be seen through.
  function strokeShape([x0, y0, z0, x1, y1, z1, radius], rgba) {
    const length = Math.hypot(x1 - x0, y1 - y0, z1 - z0);
    return {kind: 'capsule', body: 0, size: [radius, radius, length / 2],
            rgba: [...rgba.slice(0, 3), length ? 1 : .55],
            pose: [(x0 + x1) / 2, (y0 + y1) / 2, (z0 + z1) / 2,
                   length + z1 - z0, y0 - y1 + 1e-9 * length, x1 - x0, 0]};
  }

  return (frame, camera, colours) => {
    const numbers = scaled(frame.slice(2)), centre = numbers.splice(0, 3);
    const bodies = [...Array(data.bodies)].map(() => numbers.splice(0, 7));
    const strokes = [...Array(numbers.length / 7)].map(() =>
      strokeShape(numbers.splice(0, 7), colours.goal));
    const solids = [...shapes.filter(shape => shape.kind != 'plane'), ...strokes];

    // Aim the camera.
    const [azimuth, elevation] = [camera.azimuth, camera.elevation].map(x => x * Math.PI / 180);
    const [c, s] = [Math.cos(azimuth), Math.sin(azimuth)];
    const [level, rise] = [Math.cos(elevation), Math.sin(elevation)];
    gl.uniformMatrix3fv(at('axes'), false,
                        [s, -c, 0, -rise * c, -rise * s, level, level * c, level * s, rise]);
    set({centre, distance: camera.distance, aspect: gl.canvas.width / gl.canvas.height,
         tile: 2 ** Math.round(Math.log2(data.radius / 2)) / data.radius, isShadow: 0});
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);

    // First the ground, which hides nothing. One with no edge moves along with the camera.
    gl.disable(gl.DEPTH_TEST);
    gl.disable(gl.BLEND);
    const isLevel = ({body, pose}) => bodies[body][3] == 1 && !pose[4] && !pose[5];
    const floor = shapes.find(shape => shape.kind == 'plane' && isLevel(shape));
    if (floor) {
      const [x, y, z] = floor.pose.slice(0, 3).map((v, i) => v + bodies[floor.body][i]);
      const [length, width] = floor.size, far = 10 * camera.distance;
      draw({...floor, size: [length || far, width || far], rgba: colours.ground},
           [bodies[floor.body][0] + (length ? 0 : centre[0] - x),
            bodies[floor.body][1] + (width ? 0 : centre[1] - y), ...bodies[floor.body].slice(2)],
           centre);
      set({isShadow: 1, shadowLevel: z - centre[2]});
      for (const shape of solids.filter(shape => shape.rgba[3] > .6))
        draw({...shape, rgba: colours.shadow}, bodies[shape.body], centre);
      set({isShadow: 0});
    }

    // Then what is solid, and last what can be seen through.
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    for (const shape of solids.sort((a, b) => b.rgba[3] - a.rgba[3]))
      draw(shape, bodies[shape.body], centre);
  };
}

// The frame at a time, mixed from the two around it. q and -q are one attitude, and must not mix.
function frameAt(frames, time, bodies) {
  const index = Math.max(0, frames.findLastIndex(frame => frame[0] <= time));
  const from = frames[index], to = [...frames[index + 1] ?? from];
  const share = to[0] > from[0] ? (time - from[0]) / (to[0] - from[0]) : 0;
  for (let q = 8; q < 8 + 7 * bodies; q += 7)
    if ([0, 1, 2, 3].reduce((dot, i) => dot + from[q + i] * to[q + i], 0) < 0)
      [0, 1, 2, 3].forEach(i => to[q + i] *= -1);
  return from.map((x, i) => x + share * (to[i] - x));
}

function animate(figure, data) {
  const all = (node, selector) => [...node.querySelectorAll(selector)];
  const gl = document.createElement('canvas').getContext('webgl2');
  if (!gl)
    return;
  const paint = makePainter(gl, data), panels = all(figure, '.clip');
  const [button] = all(figure, 'button'), [slider] = all(figure, 'input');
  const camera = {azimuth: data.azimuth, elevation: data.elevation, distance: 3};
  const end = Math.max(1e-9, ...data.clips.map(frames => frames.at(-1)[0])), rest = 1.5;
  let time = 0, before, playing, isInView = true;

  // One hidden canvas paints every panel in turn, since a page may have only a few such.
  function show() {
    const colour = (name, shade = 1) => [...getComputedStyle(figure).getPropertyValue(name)
      .match(/\w\w/g).map(hex => shade * parseInt(hex, 16) / 255), 1];
    const colours = {goal: colour('--c2'), ground: colour('--c5'), shadow: colour('--c5', .25)};
    slider.value = time / end;
    panels.forEach((panel, i) => {
      const [canvas] = all(panel, 'canvas'), frame = frameAt(data.clips[i], time, data.bodies);
      const width = canvas.width = Math.max(16, Math.round(canvas.clientWidth * devicePixelRatio));
      const height = canvas.height = Math.round(width * 9 / 16);
      if (gl.canvas.width != width)
        Object.assign(gl.canvas, {width, height});
      paint(frame, camera, colours);
      canvas.getContext('2d').drawImage(gl.canvas, 0, 0);
      all(panel, '.score')[0].textContent =
        `return ${frame[1].toFixed(data.decimals)} after ${frame[0].toFixed(1)} s`;
      const commands = all(panel, '[data-from]');
      const current = commands.findLast(span => span.dataset.from <= time);
      commands.forEach(span => span.hidden = span != current);
    });
  }

  // It rests on the last frame between loops, and does no work while it is out of view.
  function tick(now) {
    time = (time + Math.min(.1, (now - (before ?? now)) / 1000)) % (end + rest);
    before = now;
    if (isInView)
      show();
    playing = requestAnimationFrame(tick);
  }
  function play(on) {
    cancelAnimationFrame(playing);
    playing = on && requestAnimationFrame(tick);
    button.textContent = on ? 'Pause' : 'Play';
  }
  button.onclick = () => { time = playing || time < end ? time : 0; play(!playing); };
  slider.oninput = () => { play(false); time = slider.value * end; show(); };
  new IntersectionObserver(entries => isInView = entries.at(-1).isIntersecting).observe(figure);

  // The wheel is left to scroll the page, unless Ctrl is held, as it is in a pinch.
  const within = (x, low, high) => Math.min(Math.max(x, low), high);
  for (const canvas of all(figure, 'canvas')) {
    canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = event => {
      if (!event.buttons)
        return;
      camera.azimuth -= .4 * event.movementX;
      camera.elevation = within(camera.elevation - .4 * event.movementY, -89, 0);
      playing || show();
    };
    canvas.onwheel = event => {
      if (!event.ctrlKey)
        return;
      event.preventDefault();
      camera.distance = within(camera.distance * Math.exp(within(event.deltaY, -20, 20) / 100), 1, 40);
      playing || show();
    };
  }
  all(figure, '.help')[0].textContent = 'Drag to look around, and pinch or Ctrl-scroll to zoom.';
  button.parentNode.style.display = 'flex';
  play(!matchMedia('(prefers-reduced-motion: reduce)').matches);
  time = playing ? 0 : end;
  show();
}
