// Replaces the webcam with a canvas that shows a drawn face, the page's clock and the stimulus.
//
// The face looks at the page's dot. `faces` maps "x,y" in percent of the screen to base64 JPEGs. The strips below the
// face are binary codes: the page's clock in milliseconds, then a copy of the stimulus, which encodes its frame number.
({ faces, width, faceHeight, stripHeight, clockBits }) => {
  // The compositor reports when an image reached the display.
  window.imageOnsetsMs = [];
  new PerformanceObserver((entries) => imageOnsetsMs.push(...entries.getEntries().map((entry) => entry.renderTime)))
    .observe({ type: "element" });

  navigator.mediaDevices.getUserMedia = async () => {
    const bitmaps = {};
    for (const [position, jpeg] of Object.entries(faces)) {
      bitmaps[position] = await createImageBitmap(new Blob([Uint8Array.fromBase64(jpeg)]));
    }
    const canvas = new OffscreenCanvas(width, faceHeight + 2 * stripHeight);
    const context = canvas.getContext("2d", { alpha: false });
    const track = new MediaStreamTrackGenerator({ kind: "video" });
    const writer = track.writable.getWriter();
    let previousTick;
    let swayRad = 0;

    const drawFrame = (frameTimeMs) => {
      if (track.readyState === "ended") return;
      requestAnimationFrame(drawFrame);
      const stimulus = document.querySelector(".stimulus");
      const tick = Math.floor((frameTimeMs * 30) / 1000);
      if (tick === previousTick) return;
      previousTick = tick;

      const { left, top } = document.getElementById("dot").style;
      const face = bitmaps[`${parseFloat(left)},${parseFloat(top)}`] ?? bitmaps["50,50"];
      // The head sways, because the tracker treats identical frames as a frozen camera.
      swayRad += 0.5;
      context.drawImage(face, 2 * Math.sin(swayRad), 2 * Math.cos(swayRad));
      context.fillStyle = "black";
      context.fillRect(0, faceHeight, width, 2 * stripHeight);
      if (stimulus?.tagName === "VIDEO") context.drawImage(stimulus, 0, faceHeight + stripHeight, width, stripHeight);
      context.fillStyle = "white";
      const clockMs = Math.round(performance.now());
      for (let bit = 0; bit < clockBits; bit++) {
        if ((clockMs >> bit) & 1) context.fillRect((bit * width) / clockBits, faceHeight, width / clockBits, stripHeight);
      }
      // As with a physical camera, the timestamp is the time of exposure, on a clock with another origin.
      writer.write(new VideoFrame(canvas, { timestamp: 1000 * (clockMs + 123_456) }));
    };
    requestAnimationFrame(drawFrame);
    return new MediaStream([track]);
  };
}
