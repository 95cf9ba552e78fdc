const assert = require("node:assert/strict");
const { QdrantClient } = require("@qdrant/js-client-rest");

async function main(url) {
  const client = new QdrantClient({ url });
  await client.createCollection("towns", { vectors: { size: 2, distance: "Euclid" } });
  await client.createPayloadIndex("towns", { field_name: "land", field_schema: "keyword" });
  const points = [
    { id: 1, vector: [0, 0], payload: { name: "Turku", land: "fi" } },
    { id: 2, vector: [3, 4], payload: { name: "Umeå", land: "se" } },
    { id: 3, vector: [6, 8], payload: { name: "Luleå", land: "se" } },
  ];
  await client.upsert("towns", { wait: true, points });
  const filter = { must: [{ key: "land", match: { value: "se" } }] };

  const found = await client.query("towns", { query: [0, 0], filter, with_payload: true });
  assert.deepEqual(
    found.points.map((point) => [point.payload.name, point.score]),
    [
      ["Umeå", 5],
      ["Luleå", 10],
    ],
  );
  await client.setPayload("towns", { payload: { port: true }, points: [1] });
  await client.delete("towns", { filter });
  const left = await client.scroll("towns", { with_vector: true });
  assert.deepEqual(left.points, [{ ...points[0], payload: { ...points[0].payload, port: true } }]);
  assert.equal((await client.getCollection("towns")).points_count, 1);
  await assert.rejects(client.count("absent"), { status: 404 });
}

main(process.argv[2]);
