-- GPU Portal's gate. Put it beside slurm.conf on the controller, and set JobSubmitPlugins=lua.
-- A GPU job for a governed partition arrives held, and only the portal can release it.

local GOVERNED = { governed = true }
-- Slurm does not reliably tell this script which partition is the default.
local DEFAULT_PARTITION = "gpu"
-- root, and the Unix user that the portal runs as.
local PORTAL_UIDS = { [0] = true }

local function governed_among(partitions)
    for name in string.gmatch(partitions or "", "[^,]+") do
        if GOVERNED[name] then return name end
    end
end

-- `gpuportal-slurm hand-back` leaves a reservation as its mark, since those outlive a restart.
local function is_gated(partition)
    return partition ~= nil and slurm.reservations["gpuportal-handed-back-" .. partition] == nil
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

local function wants_gpus(job)
    for _, field in ipairs({ "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }) do
        for request in string.gmatch(job[field] or "", "[^,]+") do
            if is_for_gpus(request) then return true end
        end
    end
    return gpus_by_tasks(job) or is_exclusive(job) -- which takes a node's GPUs without asking for them
end

-- What the portal needs to know, and Slurm does not show later.
local function notes_on(job)
    return "gpuportal"
        .. (job.priority == 0 and " hold" or "")
        .. (is_exclusive(job) and " exclusive" or "")
        .. (gpus_by_tasks(job) and string.format(" gpus=%d", gpus_by_tasks(job)) or "")
        .. (string.find(" " .. string.lower(job.comment or "") .. " ", "[%s,;]spare[%s,;]") and " spare" or "")
        .. (job.account == nil and " default-account" or "")
end

local function refuse(message, ...)
    slurm.log_user(message, ...)
    return slurm.ERROR
end

function slurm_job_submit(job, partitions, uid)
    local asked = job.partition or DEFAULT_PARTITION
    local partition = governed_among(asked)
    if partition == nil then return slurm.SUCCESS end
    if job.comment == "gpuportal-check" then -- the portal's connection check
        return refuse("gpuportal-check: governs %s;%s", partition, PORTAL_UIDS[uid] and " trusted" or "")
    end
    if not wants_gpus(job) then return slurm.SUCCESS end

    job.admin_comment = notes_on(job)
    if not is_gated(partition) then return slurm.SUCCESS end
    if asked ~= partition then
        return refuse("GPU Portal governs the partition %s, so a job cannot list it with others.", partition)
    end
    if job.het_job_offset ~= slurm.NO_VAL then
        return refuse("GPU Portal governs the partition %s, and cannot plan heterogeneous jobs.", partition)
    end
    if job.shared ~= slurm.NO_VAL16 and job.shared > 1 then
        return refuse("GPU Portal governs the partition %s, and cannot plan --exclusive=user or the like.", partition)
    end
    job.priority = 0
    return slurm.SUCCESS
end

-- To Slurm that hold is the owner's own. Refusing the owner's edits, release included, makes it stick.
-- Jobs without GPUs can be edited, but not into ones that have some.
function slurm_job_modify(change, job, partitions, uid)
    local is_ours = string.find(job.admin_comment or "", "^gpuportal") or wants_gpus(change)
    local moves_in = change.partition ~= job.partition and is_gated(governed_among(change.partition))
    local gated = moves_in or (is_ours and is_gated(governed_among(job.partition)))
    if gated and not PORTAL_UIDS[uid] then return slurm.ESLURM_ACCESS_DENIED end
    return slurm.SUCCESS
end
