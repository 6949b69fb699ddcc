-- GPU Portal's gate. Put it and batch_wrapper.sh beside slurm.conf on the controller, and set JobSubmitPlugins=lua.
-- A GPU job for a governed partition arrives held, and only the portal can release it.

local GOVERNED = { governed = true }
-- Slurm does not reliably tell this script which partition is the default.
local DEFAULT_PARTITION = "gpu"
-- root, and the Unix user that the portal runs as.
local PORTAL_UIDS = { [0] = true }
-- The same as the option jobs_dir of the portal's clusters.
local JOBS_DIR = "~/.gpuportal/jobs"

local WRAPPER = string.match(debug.getinfo(1, "S").source, "^@(.-)[^/]*$") .. "batch_wrapper.sh"
local SCRIPT_FOLLOWS = "\n# gpuportal: the script as it was submitted follows\n"

local function governed_among(partitions)
    for name in string.gmatch(partitions or "", "[^,]+") do
        if GOVERNED[name] then return name end
    end
end

-- The first of these that is governed and not handed back. `gpuportal-slurm hand-back` leaves a reservation
-- as its mark, since those outlive a restart.
local function gated_among(partitions)
    for name in string.gmatch(partitions or "", "[^,]+") do
        if GOVERNED[name] and slurm.reservations["gpuportal-handed-back-" .. name] == nil then return name end
    end
end

local function ungoverned_among(partitions)
    for name in string.gmatch(partitions, "[^,]+") do
        if not GOVERNED[name] then return name end
    end
end

-- While it governs only some accounts, the portal keeps a reservation named gpuportal-only:PARTITION:A:B.
local function is_left_to_slurm(partitions, account)
    if account == nil or account == "" then return false end
    for partition in string.gmatch(partitions, "[^,]+") do
        local prefix, is_left = "gpuportal-only:" .. partition .. ":", not GOVERNED[partition]
        for name in pairs(GOVERNED[partition] and slurm.reservations or {}) do
            if string.sub(name, 1, #prefix) == prefix then
                if string.find(name .. ":", ":" .. string.lower(account) .. ":", #prefix, true) then return false end
                is_left = true
            end
        end
        if not is_left then return false end
    end
    return true
end

local function is_exclusive(job) return job.shared == 0 end

-- With --ntasks and --ntasks-per-gpu, Slurm works out the GPUs only after this script has run.
local function gpus_by_tasks(job)
    local tasks, per_gpu = job.num_tasks, job.ntasks_per_tres
    if tasks == slurm.NO_VAL or per_gpu == slurm.NO_VAL16 or per_gpu == 0 then return nil end
    return math.ceil(tasks / per_gpu)
end

-- Such as gres:gpu, gres/gpu:a100:2 or gres/gpu=2, but neither gres:gpu:0 nor gres:gpumem:1.
local function is_for_gpus(request)
    return string.find(":" .. request .. ":", "[:/]gpu[:=]") and not string.find(request, "[:=]0+$")
end

local function gpu_count(request) return tonumber(string.match(request or "", "gpu[%w_:.-]-[:=](%d+)$")) end

-- A job's tasks, if a new count by Slurm would give another number. See keep_tasks.
local function fixed_tasks(job)
    local tasks = job.num_tasks ~= slurm.NO_VAL and job.num_tasks
    local nodes = job.min_nodes == slurm.NO_VAL and 1 or job.min_nodes
    if job.ntasks_per_tres == slurm.NO_VAL16 then
        return job.ntasks_per_node ~= slurm.NO_VAL16 and tasks ~= nodes * job.ntasks_per_node and tasks
    end
    local gpus = gpu_count(job.tres_per_job) or (job.tres_per_node and (gpu_count(job.tres_per_node) or 1) * nodes)
    return tasks or (gpus and gpus * job.ntasks_per_tres)
end

local function wants_gpus(job)
    for _, field in ipairs({ "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }) do
        for request in string.gmatch(job[field] or "", "[^,]+") do
            if is_for_gpus(request) then return true end
        end
    end
    return gpus_by_tasks(job) or is_exclusive(job) -- which takes a node's GPUs without asking for them
end

local function read_wrapper()
    local file = io.open(WRAPPER)
    if file == nil then return nil end
    local text = file:read("*a")
    file:close()
    return text
end

-- The comments below the first line, in which Slurm looks for #SBATCH and #BB.
local function directives_of(script)
    local lines = {}
    for line in string.gmatch(string.match(script, "\n(.*)") or "", "[^\n]+") do
        if not string.find(line .. "#", "^%s*#") then break end
        table.insert(lines, line .. "\n")
    end
    return table.concat(lines)
end

-- Returns whether the job has a script that is now wrapped.
local function wrap(job)
    local script, wrapper = job.script, read_wrapper()
    if not (script and wrapper) or string.find(script, "^[^\n]*\n# gpuportal: no wrapper\n") then return false end
    -- `scontrol write batch_script` gives a script that is wrapped already.
    local _, last = string.find(script, SCRIPT_FOLLOWS, 1, true)
    if last and string.find(script, "^#!/bin/bash %-p\n") then script = string.sub(script, last + 1) end
    -- The wrapper counts runs by this, and Slurm would leave the count of the job that submitted this one.
    if job.environment.SLURM_RESTART_COUNT then job.environment.SLURM_RESTART_COUNT = "0" end
    -- With -p, bash passes on the owner's exported functions and BASH_ENV without heeding them.
    job.script = "#!/bin/bash -p\n" .. directives_of(script)
        .. "gpuportal_jobs_dir='" .. string.gsub(JOBS_DIR, "/$", "") .. "'\n"
        .. "gpuportal_is_array=" .. (job.array_inx and "yes" or "") .. "\n"
        .. wrapper .. SCRIPT_FOLLOWS .. script
    return true
end

-- The job from inside which this one was submitted.
local function parent_of(job)
    return job.script and string.match(job.environment.SLURM_JOB_ID or "", "^%d+$")
end

-- What the portal and the wrapper need to know, and Slurm does not show later.
local function notes_on(job, is_wrapped)
    return "gpuportal"
        .. (is_wrapped and " wrapped" or "")
        .. (parent_of(job) and " from=" .. parent_of(job) or "")
        .. (job.priority == 0 and " hold" or "")
        .. (is_exclusive(job) and " exclusive" or "")
        .. (gpus_by_tasks(job) and string.format(" gpus=%d", gpus_by_tasks(job)) or "")
        .. (fixed_tasks(job) and string.format(" tasks=%d", fixed_tasks(job)) or "")
        .. (string.find(" " .. string.lower(job.comment or "") .. " ", "[%s,;]spare[%s,;]") and " spare" or "")
        -- Slurm sorts the list by PriorityTier, and the portal narrows it to one for each run.
        .. (string.find(job.partition or "", "^[%w_.-]+,[%w_.,-]+$") and " partitions=" .. job.partition or "")
        .. (job.account == nil and " default-account" or "")
end

-- The portal reads more closely. This finds only what it is sure to refuse, such as slice=30 or grace=soon.
local function unreadable_duration(comment)
    for _, name in ipairs({ "slice", "grace" }) do
        local text = string.match(" " .. string.lower(comment or ""), "[%s,;]" .. name .. " *[=:] *([^%s,;]*)")
        if text and (text == "" or string.gsub(text, "[%d.]+[smhd]%a*", "") ~= "") then return name end
    end
end

-- From Slurm 25.11. Slurm puts such a job back whenever it fails, so the portal would run it for ever.
local function is_expedited(job)
    return slurm.EXPEDITED_REQUEUE and math.floor(job.bitflags / slurm.EXPEDITED_REQUEUE) % 2 == 1
end

-- What no portal could plan, whoever submits it. It completes "GPU Portal ... cannot".
local function problem_with(job)
    local duration = unreadable_duration(job.comment)
    if duration then return "read the " .. duration .. " in --comment. Give it a unit, as in 90s, 15m or 1h30m" end
    if is_expedited(job) then return "plan --requeue=expedite. Use plain --requeue" end
    if is_for_gpus(job.tres_per_socket or "") then return "plan --gpus-per-socket. Use --gpus-per-node" end
    if string.find(job.features or "", "[%[%]*]") then return "plan a --constraint with counts or square brackets" end
    -- The portal's own runs may have one node that is not full.
    if job.tres_per_node or job.min_nodes == slurm.NO_VAL or string.find(job.name or "", "^gpuportal%-") then return nil end
    local gpus = gpu_count(job.tres_per_job)
    if gpus and gpus % math.max(job.min_nodes, 1) ~= 0 then
        return string.format("divide %d GPUs evenly over %d nodes. Use --gpus-per-node", gpus, job.min_nodes)
    end
end

local function refuse(message, ...)
    slurm.log_user(message, ...)
    return slurm.ERROR
end

function slurm_job_submit(job, partitions, uid)
    local asked = job.partition or DEFAULT_PARTITION
    local partition = governed_among(asked)
    if partition == nil then return slurm.SUCCESS end
    if job.comment == "gpuportal-check" then -- from the portal's connection check, or the wrapper
        local wrapping = read_wrapper() and "jobs_dir=" .. JOBS_DIR or "no wrapper"
        -- The two files are installed by hand, so the wrapper may be of an older version.
        if string.find(read_wrapper() or "", "has_slipped_past") then wrapping = wrapping .. "; gates restarts" end
        local holds = gated_among(asked) and not is_left_to_slurm(asked, job.account or job.default_account)
        return refuse("gpuportal-check: governs %s;%s %s; by account;%s", partition,
            PORTAL_UIDS[uid] and " trusted;" or "", wrapping, holds and " would hold;" or "")
    end
    if not wants_gpus(job) then return slurm.SUCCESS end
    if is_left_to_slurm(asked, job.account or job.default_account) then
        -- The portal needs the notes if the account comes to be governed while the job waits.
        job.admin_comment = (string.gsub(notes_on(job, false), "^gpuportal", "left-to-slurm"))
        return slurm.SUCCESS
    end

    job.admin_comment = notes_on(job, wrap(job))
    partition = gated_among(asked)
    if partition == nil then return slurm.SUCCESS end
    if ungoverned_among(asked) then
        return refuse("GPU Portal governs the partition %s and not %s, so a job cannot list both.",
            partition, ungoverned_among(asked))
    end
    if job.het_job_offset ~= slurm.NO_VAL then
        return refuse("GPU Portal governs the partition %s, and cannot plan heterogeneous jobs.", partition)
    end
    if job.shared ~= slurm.NO_VAL16 and job.shared > 1 then
        return refuse("GPU Portal governs the partition %s, and cannot plan --exclusive=user or the like.", partition)
    end
    local problem = problem_with(job)
    if problem then return refuse("GPU Portal governs the partition %s, and cannot %s.", partition, problem) end
    job.priority = 0
    return slurm.SUCCESS
end

-- Newer releases count such a job's tasks again when it is updated, as nodes times --ntasks-per-gpu or
-- --ntasks-per-node, unless the update names them. The portal's updates must not change the job.
local function keep_tasks(change, job)
    local tasks = string.match(job.admin_comment or "", " tasks=(%d+)")
    if tasks == nil then return end
    if change.num_tasks == slurm.NO_VAL then
        change.num_tasks = tonumber(tasks)
    elseif change.admin_comment == nil then
        change.admin_comment = (string.gsub(job.admin_comment, " tasks=%d+", string.format(" tasks=%d", change.num_tasks)))
    end
end

-- To Slurm that hold is the owner's own. Refusing the owner's edits, release included, makes it stick.
-- Jobs without GPUs can be edited, but not into ones that have some.
function slurm_job_modify(change, job, partitions, uid)
    if PORTAL_UIDS[uid] then keep_tasks(change, job) end
    local where = change.partition or job.partition
    local is_slurms = governed_among(where) and is_left_to_slurm(where, job.account)
        and is_left_to_slurm(where, change.account or job.account)
    if is_slurms and not string.find(job.admin_comment or "", "^gpuportal") then return slurm.SUCCESS end
    local is_ours = string.find(job.admin_comment or "", "^gpuportal") or wants_gpus(change)
        or (job.admin_comment or ""):find("^left%-to%-slurm") or (change.account and is_left_to_slurm(where, job.account))
    local moves_in = change.partition ~= job.partition and gated_among(change.partition)
    local gated = moves_in or (is_ours and gated_among(job.partition))
    if gated and not PORTAL_UIDS[uid] then return slurm.ESLURM_ACCESS_DENIED end
    return slurm.SUCCESS
end
