// One head of one query against one slice of a cache. The keys go by in tiles: four threads share each score, and then
// the threads split into teams, each of which weighs every few values, with a thread for each four columns.
const THREADS = {{threads}};
const KEYS = THREADS / 4;

var<workgroup> quarters: array<f32, THREADS>;
var<workgroup> team_sums: array<vec4f, THREADS>;

fn score(key: i32) -> f32 {
  return (quarters[4 * key] + quarters[4 * key + 1]) + (quarters[4 * key + 2] + quarters[4 * key + 3]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let task = i32(id.y * grid.x + id.x);
  let row = quotient(task, {{slices}});
  let query = quotient(row, {{heads}});
  if (query >= {{queries}}) { return; }
  let own_head = row - query * {{heads}};
  let shared_head = quotient(own_head, {{group}});
  let seen = seen_by(query);
  let start = (task - row * {{slices}}) * slice_len(seen, KEYS);
  let end = min(start + slice_len(seen, KEYS), seen);

  let thread = i32(local);
  const MEMBERS = {{fours}};
  const TEAMS = THREADS / MEMBERS;
  let team = thread / MEMBERS;
  let column = thread % MEMBERS * 4;
  var top = unseen();
  var total = 0.0;
  var sums = vec4f();
  for (var first = start; first < end; first += KEYS) {
    // Past the end the last key is repeated, which leaves the largest score as it is.
    var quarter = 0.0;
    for (var step = 0; step < (MEMBERS + 3) / 4; step++) {
      let four = step * 4 + thread % 4;
      let at = min(four, MEMBERS - 1) * 4;
      let product = dot(read0(0, own_head, query, at), read1(0, shared_head, min(first + thread / 4, end - 1), at));
      quarter += select(0.0, product, four < MEMBERS);
    }
    workgroupBarrier();
    quarters[thread] = quarter * as_f32(u32({{scale}}));
    workgroupBarrier();
    var higher = top;
    for (var key = 0; key < KEYS; key++) { higher = max(higher, score(key)); }
    let shrink = exp(max(top - higher, -100.0));
    top = higher;
    total *= shrink;
    sums *= shrink;
    for (var step = 0; step < (KEYS + TEAMS - 1) / TEAMS; step++) {
      let key = step * TEAMS + team;
      let weight = select(0.0, exp(max(score(min(key, KEYS - 1)) - top, -100.0)), key < min(KEYS, end - first));
      total += weight;
      sums += weight * read2(0, shared_head, min(first + key, end - 1), column);
    }
  }

  workgroupBarrier();
  team_sums[thread] = sums;
  quarters[thread] = total;
  workgroupBarrier();
  if (team > 0) { return; }
  for (var other = 1; other < TEAMS; other++) {
    sums += team_sums[other * MEMBERS + thread];
    total += quarters[other * MEMBERS];
  }
  {{output}}(task * {{len}} + column, words(sums));
  if (thread == 0) { {{output}}(task * {{len}} + {{width}}, words(vec4f(top, total, 0.0, 0.0))); }
}
